// A study's page: its panels, and the sheets that open above them.

import { useMemo } from "preact/hooks";
import { keysFrom, navigate, param, without } from "../address.ts";
import type { Objective } from "../types.ts";
import { Toggle, useTitle } from "../ui/basics.tsx";
import { CompareTrials } from "./CompareTrials.tsx";
import { FilterBar, FilterDialog } from "./FilterBar.tsx";
import { type Dimension, dimensions as dimensionsOf, filterKeys, filterOf, passes } from "./filters.ts";
import type { Study } from "./model.ts";
import { BestTrial, Heading, Progress } from "./Overview.tsx";
import { BestSoFar, ForkTree, LearningCurves, ParetoFront, Timeline, WinningSchedule, WorkerTime } from "./Panels.tsx";
import { ParallelCoordinates, ParameterImportance } from "./Parameters.tsx";
import { TrialSheet } from "./TrialSheet.tsx";
import { TrialTable } from "./TrialTable.tsx";
import type { Shown, View } from "./view.ts";

function matchingTrials(study: Study, dimensions: Dimension[]) {
  const state = param("state");
  return dimensions.reduce(
    (trials, dimension) => {
      const filter = filterOf(dimension);
      return filter ? trials.filter((trial) => passes(dimension, filter, trial)) : trials;
    },
    state ? study.ordered.filter((trial) => trial.state === state) : study.ordered,
  );
}

export function StudyPage({ namespace, ...shown }: Shown & { namespace?: string | undefined }) {
  const { study } = shown;
  const filters = JSON.stringify(["state", ...filterKeys()].map((key) => [key, param(key)]));
  const dimensions = useMemo(() => dimensionsOf(study), [study.trials, study.parameters, study.objectives]);
  const matching = useMemo(() => matchingTrials(study, dimensions), [dimensions, filters]);
  const objective = study.objectives.find(({ metric }) => metric === param("objective")) ?? study.objectives[0];
  const others = study.objectives.filter((each) => each !== objective);
  const against = others.find(({ metric }) => metric === param("against")) ?? others[0] ?? objective;
  const filtered = dimensions.find(({ key }) => key === param("filter"));
  const view: View = { ...shown, objective, dimensions, matching };
  useTitle(study.name);
  return (
    <>
      <Heading view={view} namespace={namespace} />
      <div class="row">
        <BestTrial view={view} />
        <Progress view={view} />
      </div>
      {others.length > 0 && (
        <div class="tools">
          <ObjectivePicker text="Objective" field="objective" objectives={study.objectives} chosen={objective} />
          {others.length > 1 && (
            <ObjectivePicker text="Front against" field="against" objectives={others} chosen={against} />
          )}
        </div>
      )}
      <div class="row">
        <ParetoFront view={view} against={against} />
        <BestSoFar view={view} />
        <LearningCurves view={view} />
      </div>
      <div class="row">
        <ForkTree view={view} />
        <WinningSchedule view={view} />
      </div>
      <div class="row">
        <ParallelCoordinates view={view} />
        <ParameterImportance view={view} />
      </div>
      <TrialTable view={view} />
      <WorkerTime view={view} />
      <Timeline view={view} />
      <FilterBar dimensions={dimensions} count={matching.length} />
      {filtered && <FilterDialog key={filtered.key} dimension={filtered} />}
      {param("compare") && <CompareTrials view={view} />}
      {param("trial") && <TrialSheet view={view} number={param("trial")} />}
    </>
  );
}

function ObjectivePicker(props: { text: string; field: string; objectives: Objective[]; chosen: Objective }) {
  const pick = (metric: string) =>
    navigate({ [props.field]: metric, metric: null, log: null, ...without(keysFrom("zoom.")) });
  return (
    <fieldset class="tools" aria-label={props.text}>
      <span>{props.text}</span>
      {props.objectives.map((each) => (
        <Toggle key={each.metric} isOn={each === props.chosen} onClick={() => pick(each.metric)}>
          {each.metric}
        </Toggle>
      ))}
    </fieldset>
  );
}
