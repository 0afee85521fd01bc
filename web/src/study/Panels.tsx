// The panels of scores, curves, forks and time. Each is left out where the study has nothing to show in it.

import { useMemo } from "preact/hooks";
import { param } from "../address.ts";
import type { Figure } from "../charts/figure.ts";
import { Plot } from "../charts/Plot.tsx";
import { formatDuration, formatShare, formatValue } from "../format.ts";
import type { Objective } from "../types.ts";
import { Card, coloured, Meter, Notice } from "../ui/basics.tsx";
import { Grid, selected } from "../ui/Table.tsx";
import { CurveChart, OutlierToggle } from "./CurveChart.tsx";
import { manyCurves, winners } from "./curves.ts";
import { bestSoFar, forkTree, paretoFront, timeline } from "./figures.ts";
import { paramOf, sampled, sampleNote, trialsOf } from "./model.ts";
import { TrialLink, trialPicker } from "./picker.tsx";
import type { View } from "./view.ts";

const PART_COLOURS: Record<string, string> = {
  queued: "pending",
  starting: "paused",
  restoring: "running",
  training: "best",
  saving: "completed",
  waiting: "interrupted",
  finishing: "muted",
  lost: "failed",
};

interface Props {
  view: View;
}

function FigureCard(
  props: Props & { title: string; name: string; figure: Figure | undefined; class?: string; hasOutliers?: boolean },
) {
  const { figure } = props;
  if (!figure) return null;
  return (
    <Card
      title={props.title}
      note={figure.note}
      class={props.class ?? ""}
      tools={props.hasOutliers && <OutlierToggle figure={figure} />}
    >
      <Plot zoomName={props.name} figure={figure} picker={trialPicker(props.view.study)} />
    </Card>
  );
}

export function BestSoFar({ view }: Props) {
  const [{ study, objective }, all] = [view, param("outliers") !== ""];
  const figure = useMemo(() => bestSoFar(study, objective, all), [study, objective, all]);
  return <FigureCard view={view} title="Best so far" name="best" figure={figure} hasOutliers />;
}

export function ParetoFront({ view, against }: Props & { against: Objective }) {
  const [{ study, objective }, all] = [view, param("outliers") !== ""];
  const figure = useMemo(() => paretoFront(study, objective, against, all), [study, objective, against, all]);
  return <FigureCard view={view} title="Pareto front" name="front" figure={figure} hasOutliers />;
}

export function LearningCurves({ view }: Props) {
  const [{ study, matching }, chosen] = [view, selected()];
  const drawn = useMemo(() => sampled(matching), [matching]);
  const needed = useMemo(
    () => [...new Set([...trialsOf(study, chosen), ...drawn, ...winners(study, drawn).flat()])],
    [drawn, chosen.join()],
  );
  if (!study.varying.length) return null;
  return (
    <Card title="Learning curves">
      <CurveChart
        view={view}
        name="curves"
        trials={needed}
        figureOf={(loaded, settings) => manyCurves(study, drawn, chosen, loaded, settings)}
        noteAfter={sampleNote(matching)}
      />
    </Card>
  );
}

export function ForkTree({ view }: Props) {
  const figure = useMemo(() => forkTree(view.study), [view.study]);
  return <FigureCard view={view} title="Fork tree" name="forks" figure={figure} class="wide" />;
}

export function WinningSchedule({ view: { study } }: Props) {
  if (study.schedule.length < 2) return null;
  const trials = trialsOf(
    study,
    study.schedule.map((stage) => stage.trial),
  );
  const columns = study.parameters.map(({ name }) => ({ name, values: trials.map((trial) => paramOf(trial, name)) }));
  const changing = columns.filter(({ values }) => new Set(values).size > 1);
  const cell = (now: unknown, before = now) => {
    const isChanged = typeof now === "number" && typeof before === "number" && now !== before;
    return isChanged && <span class="trend">{now > before ? "↑" : "↓"}</span>;
  };
  return (
    <Card
      title="Winning schedule"
      class="narrow"
      note={`The parameters that changed as trial ${trials.at(-1)?.number}'s weights were trained.`}
    >
      <Grid
        header={[study.unit, "Trial", ...changing.map(({ name }) => name)]}
        rows={study.schedule.map(({ trial, from, to }, index) => [
          trial,
          `${from}–${formatValue(to)}`,
          <TrialLink key="link" number={trial} />,
          ...changing.map(({ values }) => [formatValue(values[index]), cell(values[index], values[index - 1])]),
        ])}
      />
    </Card>
  );
}

export function WorkerTime({ view: { analysis } }: Props) {
  if (!analysis?.workerTime.parts.length) return null;
  const { seconds, parts, advice, notes } = analysis.workerTime;
  const colourOf = (part: string) => PART_COLOURS[part] ?? "pruned";
  return (
    <Card
      title="Where the time went"
      class="time"
      note={[`${formatDuration(seconds)} on all workers together.`, ...notes].join(" ")}
    >
      <Meter parts={parts.map(({ part, share }) => ({ colour: colourOf(part), share }))} />
      <div class="legend">
        {parts.map((each) => (
          <span key={each.part} class="dot" style={coloured(colourOf(each.part))}>
            <b>{formatShare(each.share)}</b>
            {each.label}, {formatDuration(each.seconds)}
          </span>
        ))}
      </div>
      {advice.map(({ part, text }, index) => (
        <Notice key={part} colour={colourOf(part)} text={text}>
          {!index && <b>Would help most: </b>}
        </Notice>
      ))}
    </Card>
  );
}

export function Timeline({ view }: Props) {
  const { study, analysis, clock } = view;
  const figure = useMemo(
    () => timeline(study, Object.values(analysis?.runs ?? {}), clock.sinceFirstLaunch),
    [study, analysis, clock.sinceFirstLaunch],
  );
  return <FigureCard view={view} title="Timeline" name="timeline" figure={figure} />;
}
