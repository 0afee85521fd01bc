// The selected trials side by side: their curves, their results, and the parameters that differ.

import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";
import { navigate } from "../address.ts";
import { seriesColour } from "../charts/figure.ts";
import { formatDuration, formatValue, own, pluralize } from "../format.ts";
import type { Scalar, Trial } from "../types.ts";
import { Badge, coloured, Dialog, Facts, Name } from "../ui/basics.tsx";
import { Grid, selected } from "../ui/Table.tsx";
import { CurveChart } from "./CurveChart.tsx";
import { fewCurves } from "./curves.ts";
import { paramOf, trialsOf } from "./model.ts";
import { paramFacts, TrialLink } from "./picker.tsx";
import { Part } from "./TrialSheet.tsx";
import type { View } from "./view.ts";

/** In as many digits as it takes to tell the values apart. */
function distinguished(values: (Scalar | null | undefined)[]): string[] {
  const inDigits = (digits: number) => values.map((value) => formatValue(value, digits));
  return inDigits([4, 6, 9].find((digits) => new Set(inDigits(digits)).size === new Set(values).size) ?? 17);
}

export function CompareTrials({ view }: { view: View }) {
  const [{ study, clock }, chosen] = [view, selected()];
  const trials = useMemo(() => trialsOf(study, chosen), [study.trials, chosen.join()]);
  const keysOf = (field: "params" | "values") => [...new Set(trials.flatMap((trial) => Object.keys(trial[field])))];
  const differing = keysOf("params").filter((name) => new Set(trials.map((trial) => paramOf(trial, name))).size > 1);
  const shared = trials
    .slice(0, 1)
    .flatMap(paramFacts)
    .filter(([name]) => !differing.includes(name));
  const header = [
    "",
    ...trials.map(({ number }, index) => (
      <span key={number} class="key" style={coloured(seriesColour(index))}>
        <TrialLink number={number}>Trial {number}</TrialLink>
      </span>
    )),
  ];
  const row = (
    name: string,
    read: (trial: Trial, name: string) => Scalar | null | undefined,
  ): [string, ...ComponentChildren[]] => [
    name,
    <span key={name} class="row-name">
      <Name text={name} />
    </span>,
    ...distinguished(trials.map((trial) => read(trial, name))).map((text, index) => <Name key={index} text={text} />),
  ];
  return (
    <Dialog
      title={`Compare ${pluralize(trials.length, "trial")}`}
      class="sheet broad"
      onClose={() => navigate({ compare: null, "zoom.curves-compare": null })}
    >
      <Part title="Curves">
        <CurveChart
          view={view}
          name="curves-compare"
          trials={trials}
          figureOf={(loaded, settings) => fewCurves(study, trials, loaded, settings)}
        />
      </Part>
      <Part title="Parameters that differ">
        {differing.length ? (
          <Grid header={header} rows={differing.map((name) => row(name, paramOf))} />
        ) : (
          <p class="note">There are none.</p>
        )}
      </Part>
      <Part title="Results">
        <Grid
          header={header}
          rows={[
            ...keysOf("values").map((metric) => row(metric, (trial) => own(trial.values, metric))),
            [0, "State", ...trials.map((trial) => <Badge key={trial.number} state={trial.state} />)],
            [1, study.unit, ...trials.map((trial) => formatValue(trial.step))],
            [2, "Time", ...trials.map((trial) => formatDuration(clock.liveSeconds[trial.number] ?? trial.seconds))],
          ]}
        />
      </Part>
      {shared.length > 0 && (
        <Part title="Parameters that are the same">
          <Facts pairs={shared} />
        </Part>
      )}
    </Dialog>
  );
}
