// A chart of curves, with the choice of its metric, its axes and its smoothing.

import { useMemo } from "preact/hooks";
import { type Changes, keysFrom, navigate, param, without } from "../address.ts";
import type { Figure } from "../charts/figure.ts";
import { Plot } from "../charts/Plot.tsx";
import type { Trial } from "../types.ts";
import { Problem, Select, Toggle } from "../ui/basics.tsx";
import { type Loaded, type Settings, useCurves, useSettings } from "./curves.ts";
import { trialPicker } from "./picker.tsx";
import type { View } from "./view.ts";

interface Props {
  view: View;
  /** Its zoom's name in the address. */
  name: string;
  /** Every trial whose lines it needs. It is drawn again when this array is replaced. */
  trials: Trial[];
  figureOf(loaded: Loaded, settings: Settings): Figure;
  noteAfter?: string;
}

export function CurveChart({ view, name, trials, figureOf, noteAfter = "" }: Props) {
  const { study, reader } = view;
  const settings = useSettings(study, view.objective);
  const { value: loaded, error } = useCurves(study, reader, settings.metric, trials);
  // The last metric stays on the screen until the next has been read.
  const figure = useMemo(
    () => loaded && figureOf(loaded, { ...settings, metric: loaded.metric }),
    [loaded, trials, settings],
  );
  const metrics = [...new Set([...(loaded?.metrics ?? []), settings.metric])];
  const change = (changes: Changes) => navigate({ ...changes, ...without(keysFrom("zoom.curves")) });
  const smooth = (event: Event) =>
    navigate({ smooth: Number((event.target as HTMLInputElement).value) || null }, { replace: param("smooth") !== "" });
  const isLog = settings.log ?? figure?.y.log ?? false;
  const isEmpty = figure?.layers.every(({ items }) => items.every(({ xs }) => !xs.length));
  return (
    <>
      <p class="note">
        {isEmpty ? `There is no curve of ${loaded?.metric} here.` : figure && figure.note + noteAfter}
        {loaded?.isPartial && " The report had room for this metric's curves of the best trials only."}
      </p>
      <div class="tools">
        <Select
          label="Metric"
          value={settings.metric}
          options={metrics.map((each) => [each])}
          onChange={(metric) => change({ metric, log: null })}
        />
        <Select
          label="Against"
          value={settings.byTime ? "time" : ""}
          options={[
            ["", `by ${study.unit}`],
            ["time", "by time"],
          ]}
          onChange={(x) => change({ x })}
        />
        <Toggle isOn={isLog} onClick={() => change({ log: isLog ? 0 : 1 })}>
          Log
        </Toggle>
        <OutlierToggle figure={figure} />
        <label class="slider" title={`Smoothing: ${settings.smoothing}`}>
          Smoothing
          <input type="range" min="0" max="0.99" step="0.01" value={settings.smoothing} onInput={smooth} />
        </label>
      </div>
      <Problem error={error} />
      {figure ? (
        <Plot zoomName={name} figure={figure} picker={trialPicker(study)} />
      ) : (
        <p class="reading">Reading the curves…</p>
      )}
    </>
  );
}

/** It is there only where it would change the chart. */
export function OutlierToggle({ figure }: { figure: Figure | undefined }) {
  const isOn = param("outliers") !== "";
  if (!(isOn || figure?.x.cut || figure?.y.cut)) return null;
  return (
    <Toggle isOn={isOn} onClick={() => navigate({ outliers: isOn ? null : 1, ...without(keysFrom("zoom.")) })}>
      Show outliers
    </Toggle>
  );
}
