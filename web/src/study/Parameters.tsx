// How the parameters relate to the result: parallel coordinates, and importance.

import { useMemo, useState } from "preact/hooks";
import { navigate } from "../address.ts";
import { clamp, scaleOf, ticks } from "../charts/axes.ts";
import { type Figure, type Item, type Layer, opacity } from "../charts/figure.ts";
import { Plot } from "../charts/Plot.tsx";
import { formatShare, own } from "../format.ts";
import { Card, Meter, Name } from "../ui/basics.tsx";
import { numbersOf } from "./figures.ts";
import { type Dimension, draggedFilter, type Filter, filterOf, setFilter } from "./filters.ts";
import { sampled, sampleNote } from "./model.ts";
import { trialPicker } from "./picker.tsx";
import type { View } from "./view.ts";

const MOST_AXES = 48;
// Heights are shares of an axis. A trial that has no value crosses at ABSENT, below the axis.
const [TOP, ABSENT, BOTTOM] = [1.04, -0.1, -0.14];
// In pixels: the room before the first axis, the least between two, and the room after the last.
const [BEFORE, BETWEEN, AFTER] = [16, 112, 96];
// Each shade colours this top share of the trials.
const SHADES = [
  { share: Infinity, colour: "Pruned", label: "The rest" },
  { share: 0.3, colour: "Completed", label: "Top 30%" },
  { share: 0.1, colour: "best", label: "Top 10%" },
];

const heightOf = ({ axis }: Dimension, place: number | undefined) =>
  place === undefined ? ABSENT : clamp(scaleOf(axis).share(axis.log ? Math.max(place, axis.low) : place), 0, 1);
const fromTop = (height: number) => `${(100 * (TOP - height)) / (TOP - BOTTOM)}%`;
const importanceOf = ({ analysis, objective }: View) =>
  analysis?.importance.find(({ metric }) => metric === objective.metric);

function parallelFigure({ study, matching }: View, axes: Dimension[]): Figure {
  const trials = sampled(matching);
  const xs = axes.map((_, index) => index);
  const lines = trials.map((trial) => ({
    id: trial.number,
    xs,
    ys: axes.map((each) => heightOf(each, each.placeOf(trial))),
  }));
  const isFront = study.objectives.length > 1;
  const shadeOf = ({ id = -1 }: Item) => {
    const rank = isFront ? undefined : study.ranks.get(id);
    return SHADES.findLast(({ share }) => (rank ?? Infinity) - 1 < share * study.ranks.size) ?? SHADES[0];
  };
  const groups = Map.groupBy(lines, shadeOf);
  const layers = SHADES.map((shade, index): Layer => {
    const alpha = Math.min(opacity(lines.length) * (0.7 + 0.35 * index), 0.9);
    return { shape: "line", ...shade, alpha, items: groups.get(shade) ?? [] };
  });
  const best = lines.filter(({ id }) => study.best.has(id));
  layers.push({
    shape: "line",
    colour: "best",
    size: isFront ? 1.2 : 3,
    label: isFront ? "On the front" : undefined,
    items: best,
  });
  const fewer =
    study.parameters.length > MOST_AXES ? ` Shown: ${MOST_AXES} of ${study.parameters.length} parameters.` : "";
  const capped = axes.some(({ axis }) => axis.cut) ? " The worst scores are at the end of their axis." : "";
  return {
    note: `To filter the trials, drag along an axis or press its name.${sampleNote(matching)}${fewer}${capped}`,
    x: { low: 0, high: axes.length - 1, hidden: true },
    y: { low: BOTTOM, high: TOP, hidden: true },
    padding: { left: BEFORE, right: AFTER },
    order: numbersOf(trials),
    layers,
  };
}

export function ParallelCoordinates({ view }: { view: View }) {
  const { study, dimensions, matching } = view;
  const shares = study.parameters.length > MOST_AXES ? importanceOf(view)?.shares : undefined;
  const axes = useMemo(() => {
    const weight = ({ key, name }: Dimension) => (key.startsWith("value.") ? 2 : (own(shares ?? {}, name) ?? 0));
    const chosen = dimensions.toSorted((a, b) => weight(b) - weight(a)).slice(0, MOST_AXES + study.objectives.length);
    return dimensions.filter((each) => chosen.includes(each));
  }, [dimensions, shares]);
  const figure = useMemo(() => parallelFigure(view, axes), [matching, axes]);
  if (!study.ranks.size || study.trials.length < 2 || axes.length < 2) return null;
  const columns = { gridTemplateColumns: `repeat(${axes.length - 1}, 1fr) ${AFTER}px`, marginLeft: `${BEFORE}px` };
  const lines = figure.layers.flatMap((layer) => layer.items);
  return (
    <Card title="Parallel coordinates" note={figure.note} class="wide">
      <div class="scrolls">
        <div style={{ minWidth: `${BEFORE + (axes.length - 1) * BETWEEN + AFTER}px` }}>
          <div class="axis-names" style={columns}>
            {axes.map(({ key, name }) => (
              <button
                key={key}
                type="button"
                aria-label={`Filter by ${name}`}
                onClick={() => navigate({ filter: key })}
              >
                <Name text={name} />
              </button>
            ))}
          </div>
          <Plot figure={figure} picker={trialPicker(study)}>
            <div class="axes" style={columns}>
              {axes.map((each, index) => (
                <ParallelAxis
                  key={each.key}
                  dimension={each}
                  hasAbsent={lines.some(({ ys }) => ys[index] === ABSENT)}
                />
              ))}
            </div>
          </Plot>
        </div>
      </div>
    </Card>
  );
}

/** The stretches of an axis that a filter lets through, as pairs of heights. */
function stretches(dimension: Dimension, { low, high, choices, absent }: Filter): number[][] {
  const places = dimension.axis.labels?.flatMap((label, place) => (choices?.includes(label) ? [[place, place]] : []));
  const ranges = choices ? (places ?? []) : [[low, high]];
  return [...ranges, ...(absent ? [[undefined, undefined]] : [])].map((ends) =>
    ends.map((end) => heightOf(dimension, end)),
  );
}

function ParallelAxis({ dimension, hasAbsent }: { dimension: Dimension; hasAbsent: boolean }) {
  const { axis } = dimension;
  const { share, value } = scaleOf(axis);
  const [drag, setDrag] = useState<[number, number]>();
  const filter = filterOf(dimension);

  function heightAt(event: PointerEvent): number {
    const { top, height } = (event.currentTarget as Element).getBoundingClientRect();
    return TOP - clamp((event.clientY - top) / height, 0, 1) * (TOP - BOTTOM);
  }

  function press(event: PointerEvent) {
    if (event.button) return;
    (event.currentTarget as Element).setPointerCapture(event.pointerId);
    setDrag([heightAt(event), heightAt(event)]);
  }

  /** A drag past an end also takes the values that are off the scale there. A tap opens the form. */
  function release(event: PointerEvent) {
    setDrag(undefined);
    if (!drag) return;
    const [from, to] = [Math.min(drag[0], heightAt(event)), Math.max(drag[0], heightAt(event))];
    const [low, high] = [from <= 0 ? -Infinity : value(from), to >= 1 ? Infinity : value(to)];
    if (to - from < 0.02) navigate({ filter: dimension.key });
    else if (to < 0) setFilter(dimension, hasAbsent ? { low, high, choices: [], absent: true } : undefined);
    else setFilter(dimension, draggedFilter(axis, low, high, hasAbsent && from <= ABSENT));
  }

  const marks = ticks(axis, axis.labels ? 14 : 4).map((tick) => ({ ...tick, height: share(tick.value) }));
  return (
    <div class={marks.length <= 6 ? "axis roomy" : "axis"}>
      <i style={{ top: fromTop(1), bottom: `calc(100% - ${fromTop(0)})` }} />
      {(drag ? [drag] : filter ? stretches(dimension, filter) : []).map((ends, index) => (
        <b
          key={index}
          style={{ top: fromTop(Math.max(...ends)), bottom: `calc(100% - ${fromTop(Math.min(...ends))})` }}
        />
      ))}
      {[...marks, ...(hasAbsent ? [{ label: "none", height: ABSENT }] : [])].map(({ label, height }) => (
        <span key={height} title={label} style={{ top: fromTop(height) }}>
          <Name text={label} />
        </span>
      ))}
      <div
        class="grip"
        onPointerDown={press}
        onPointerMove={(event) => drag && setDrag([drag[0], heightAt(event)])}
        onPointerUp={release}
        onPointerCancel={() => setDrag(undefined)}
      />
    </div>
  );
}

export function ParameterImportance({ view }: { view: View }) {
  const { metric } = view.objective;
  if (!view.analysis?.importance.length || view.study.parameters.length < 2) return null;
  const found = importanceOf(view);
  const note = found
    ? `The parameters explain ${formatShare(found.explained)} of the ranking by ${metric}. Each one's share:`
    : `The trials are too noisy to tell for ${metric}.`;
  return (
    <Card title="Parameter importance" note={note} class="narrow">
      <div class="scrolls importance">
        {Object.entries(found?.shares ?? {})
          .sort((a, b) => b[1] - a[1])
          .map(([name, share]) => (
            <div key={name}>
              <span>
                <Name text={name} />
              </span>
              <b>{formatShare(share)}</b>
              <Meter parts={[{ colour: "Completed", share }]} />
            </div>
          ))}
      </div>
    </Card>
  );
}
