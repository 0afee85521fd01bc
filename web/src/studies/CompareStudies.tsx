// The selected studies side by side: each one's best value against the GPU time that it had spent.

import { useMemo } from "preact/hooks";
import { navigate, param } from "../address.ts";
import { request, studyPath, usePoll } from "../api.ts";
import { metricAxis, padded, spanning, widened } from "../charts/axes.ts";
import { type Figure, type Layer, mark, seriesColour, stairs } from "../charts/figure.ts";
import { Plot } from "../charts/Plot.tsx";
import { formatCount, formatDuration, formatValue, pluralize } from "../format.ts";
import { OutlierToggle } from "../study/CurveChart.tsx";
import type { BestSoFar, Objective, StudyRow } from "../types.ts";
import { coloured, Dialog, Facts, Link, Notice, Select } from "../ui/basics.tsx";
import { Grid, selected } from "../ui/Table.tsx";

const POLL_SECONDS = 10;
const ZOOM = "studies";

interface Compared {
  id: string;
  best?: BestSoFar;
  problem?: string;
}

const nameOf = (id: string) => id.replace(/^-\//, "");
const goalOf = ({ metric, direction }: Objective) => `${direction} ${metric}`;
const recordsOf = ({ best }: Compared, goal: Objective) =>
  best?.objectives.find((each) => goalOf(each) === goalOf(goal))?.records ?? [];

const read = (id: string): Promise<Compared> =>
  request<BestSoFar>(`${studyPath(id)}/best`).then(
    (best) => ({ id, best }),
    (error: Error) => ({ id, problem: error.message }),
  );

function figureOf(studies: Compared[], goal: Objective, all: boolean): Figure {
  const layers = studies.flatMap((study, index): Layer[] => {
    const marks = recordsOf(study, goal).map(([spent, value]) => mark(index, spent, value));
    const line = { ...stairs(marks, study.best?.gpuSeconds ?? 0), id: index };
    return [
      { shape: "line", colour: seriesColour(index), size: 2, items: marks.length ? [line] : [] },
      { shape: "dot", colour: seriesColour(index), items: marks },
    ];
  });
  const values = studies.map((study) => recordsOf(study, goal).map(([, value]) => value));
  const y = widened(
    metricAxis(goal.metric, goal.direction, values.flat(), { all, keep: 0.7 }),
    values.flatMap((each) => each.slice(-1)),
  );
  const end = spanning(studies.map(({ best }) => best?.gpuSeconds ?? 0)).high;
  return {
    note: "Each line is a study's best value so far, against the GPU time that it had spent.",
    height: 360,
    x: { low: 0, high: end * 1.02 || 1, time: true, title: "GPU time" },
    y: padded(y),
    order: studies.map((_, index) => index),
    layers,
  };
}

export function CompareStudies({ rows }: { rows: StudyRow[] }) {
  const ids = selected();
  const { value: studies } = usePoll(ids.join(), POLL_SECONDS, () => Promise.all(ids.map(read)));
  const goals = new Map(studies?.flatMap(({ best }) => best?.objectives ?? []).map((each) => [goalOf(each), each]));
  const goal = goals.get(param("objective")) ?? [...goals.values()][0];
  const close = () => navigate({ compare: null, objective: null, outliers: null, [`zoom.${ZOOM}`]: null });
  return (
    <Dialog title={`Compare ${pluralize(ids.length, "study", "studies")}`} class="sheet broad" onClose={close}>
      {!studies && <p class="reading">Reading the studies…</p>}
      {studies?.map(
        ({ id, problem }) => problem && <Notice key={id} colour="Paused" text={`${nameOf(id)}: ${problem}`} />,
      )}
      {studies && goal && <Comparison studies={studies} goal={goal} goals={[...goals.keys()]} rows={rows} />}
    </Dialog>
  );
}

function Comparison({
  studies,
  goal,
  goals,
  rows,
}: {
  studies: Compared[];
  goal: Objective;
  goals: string[];
  rows: StudyRow[];
}) {
  const all = param("outliers") !== "";
  const figure = useMemo(() => figureOf(studies, goal, all), [studies, goal, all]);
  const facts = (study: Compared): [string, string][] => {
    const [spent, value] = recordsOf(study, goal).at(-1) ?? [];
    return [
      [`Best ${goal.metric}`, formatValue(value, 5)],
      ["Reached after", spent === undefined ? "–" : formatDuration(spent)],
      ["GPU time", study.best ? formatDuration(study.best.gpuSeconds) : "–"],
      ["Trials", study.best ? formatCount(study.best.trials) : "–"],
      ["Phase", rows.find(({ id }) => id === study.id)?.phase ?? "–"],
    ];
  };
  const tip = (study: Compared) => (
    <div key={study.id}>
      <b>{nameOf(study.id)}</b>
      <Facts pairs={facts(study)} />
    </div>
  );
  const picker = {
    tip: (index: number) => studies.slice(index, index + 1).map(tip),
    open: (index: number) => navigate({ study: studies[index]?.id }, { fresh: true }),
  };
  return (
    <>
      <p class="note">{figure.note}</p>
      <div class="tools">
        {goals.length > 1 && (
          <Select
            label="Objective"
            value={goalOf(goal)}
            options={goals.map((each) => [each])}
            onChange={(objective) => navigate({ objective, [`zoom.${ZOOM}`]: null })}
          />
        )}
        <OutlierToggle figure={figure} />
      </div>
      <Plot zoomName={ZOOM} figure={figure} picker={picker} />
      <Grid
        header={["Study", ...facts({ id: "" }).map(([name]) => name)]}
        rows={studies.map((study, index) => [
          study.id,
          <span key="name" class="key" style={coloured(seriesColour(index))}>
            <Link to={{ study: study.id }} fresh>
              {nameOf(study.id)}
            </Link>
          </span>,
          ...facts(study).map(([, value]) => value),
        ])}
      />
    </>
  );
}
