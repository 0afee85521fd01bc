// One trial: its results, its curves, its decisions and its output.

import type { ComponentChildren } from "preact";
import { useEffect, useMemo } from "preact/hooks";
import { navigate } from "../address.ts";
import { usePoll } from "../api.ts";
import { asScalar, formatDuration, formatValue, own } from "../format.ts";
import type { Decision, Trial, TrialDetails } from "../types.ts";
import { Badge, coloured, Dialog, Facts, Problem } from "../ui/basics.tsx";
import { Grid } from "../ui/Table.tsx";
import { TrialActions } from "./Actions.tsx";
import { CurveChart } from "./CurveChart.tsx";
import { fewCurves } from "./curves.ts";
import { epochOf, type Study } from "./model.ts";
import { Output, Tail } from "./Output.tsx";
import { paramFacts, TRIAL_CLOSED, TrialLink } from "./picker.tsx";
import type { View } from "./view.ts";

// The kinds of decision that have a colour of the same name.
const COLOURED_KINDS = ["completed", "pruned", "paused", "failed", "interrupted"];

export function Part({ title, children }: { title: string; children: ComponentChildren }) {
  return (
    <section aria-label={title}>
      <h3>{title}</h3>
      {children}
    </section>
  );
}

export function TrialSheet({ view, number }: { view: View; number: string }) {
  const trial = view.study.trials[Number(number)];
  return (
    <Dialog
      title={`Trial ${number}`}
      class="sheet"
      beside={trial && <Badge state={trial.state} />}
      onClose={() => navigate(TRIAL_CLOSED)}
    >
      {trial ? (
        <TrialParts key={number} view={view} trial={trial} />
      ) : (
        <p class="note">{view.study.name} has no such trial.</p>
      )}
    </Dialog>
  );
}

function TrialParts({ view, trial }: { view: View; trial: Trial }) {
  const { study, reader, actions } = view;
  const {
    value: details,
    error,
    refresh,
  } = usePoll(epochOf(study), 0, () => reader.details(trial.number), study.cursor);
  useEffect(() => void (details?.decisions === null && refresh()), [details]);
  const trials = useMemo(() => [trial], [trial]);
  const values = Object.entries(trial.values);
  const attributes = Object.entries(details?.attributes ?? {});
  const places = Object.entries({ Checkpoint: details?.checkpoint, Folder: details?.dir }).filter(([, path]) => path);
  return (
    <>
      <About view={view} trial={trial} />
      <div class="tools">
        {actions && <TrialActions study={study} trial={trial} actions={actions} />}
        {Object.entries(details?.links ?? {}).map(([label, url]) => (
          <a key={label} class="button" href={url} target="_blank" rel="noreferrer noopener">
            {label} ↗
          </a>
        ))}
      </div>
      {values.length > 0 && (
        <Part title="Values">
          <Facts pairs={values.map(([name, value]) => [name, formatValue(value, 6), String(value)])} />
        </Part>
      )}
      {study.varying.length > 0 && values.length > 0 && (
        <Part title="Curve">
          <CurveChart
            view={view}
            name="curves-trial"
            trials={trials}
            figureOf={(loaded, settings) => fewCurves(study, trials, loaded, settings)}
          />
        </Part>
      )}
      <Part title="Parameters">
        <Facts pairs={paramFacts(trial).map(([name, , exact]) => [name, exact])} />
      </Part>
      {details?.seeds && <Seeds study={study} seeds={details.seeds} />}
      {attributes.length > 0 && (
        <Part title="Attributes">
          <Facts pairs={attributes.map(([name, value]) => [name, String(asScalar(value))])} />
        </Part>
      )}
      {places.map(([title, path]) => (
        <Part key={title} title={title}>
          <code>{path}</code>
        </Part>
      ))}
      <Part title="Decisions">
        <Problem error={error} />
        {details?.decisions ? (
          <Decisions decisions={details.decisions} />
        ) : (
          <p class="note">Reading the study's log…</p>
        )}
      </Part>
      <Part title="Output">
        {reader.path ? (
          <Output path={reader.path} study={study} trial={trial} />
        ) : (
          <Tail study={study} trial={trial} details={details} />
        )}
      </Part>
    </>
  );
}

function About({ view: { study, clock }, trial }: { view: View; trial: Trial }) {
  return (
    <p class="about">
      {study.best.has(trial.number) && <span>{study.front.length > 1 ? "on the Pareto front" : "the best"}</span>}
      <span>
        {study.unit} {formatValue(trial.step)}
      </span>
      {trial.scoreStep !== undefined && (
        <span>
          scored at {study.unit} {formatValue(trial.scoreStep)}
        </span>
      )}
      <span>trained for {formatDuration(clock.liveSeconds[trial.number] ?? trial.seconds)}</span>
      {trial.feasible === false && <span>breaks a constraint</span>}
      {trial.parent !== null && (
        <span>
          forked from <TrialLink number={trial.parent}>trial {trial.parent}</TrialLink>
        </span>
      )}
    </p>
  );
}

function deviation(values: number[]): number {
  const mean = values.reduce((sum, value) => sum + value, 0) / values.length;
  return Math.hypot(...values.map((value) => value - mean)) / Math.sqrt(values.length - 1);
}

function Seeds({ study, seeds }: { study: Study; seeds: NonNullable<TrialDetails["seeds"]> }) {
  const metrics = [...study.objectives.map(({ metric }) => metric), ...study.constrained];
  const columns = metrics.map((name) => seeds.flatMap(({ values }) => own(values, name) ?? []));
  const summary = (name: string, of: (values: number[]) => number): [string, ...string[]] => [
    name,
    name,
    ...columns.map((values) => formatValue(values.length > 1 ? of(values) : undefined, 3)),
  ];
  return (
    <Part title="Seeds">
      <Grid
        header={["Seed", ...metrics]}
        rows={[
          ...seeds.map(({ seed, values }): [number, ...string[]] => [
            seed,
            String(seed),
            ...metrics.map((name) => formatValue(own(values, name), 6)),
          ]),
          summary("Standard deviation", deviation),
          summary("Highest less lowest", (values) => Math.max(...values) - Math.min(...values)),
        ]}
      />
    </Part>
  );
}

function Decisions({ decisions }: { decisions: Decision[] }) {
  return (
    <ol class="history">
      {decisions.map(({ at, kind, text }, index) => (
        <li key={index} style={coloured(COLOURED_KINDS.includes(kind) ? kind : "Pending")}>
          <span>{text}</span>
          <time title={new Date(at * 1000).toLocaleString()}>{new Date(at * 1000).toLocaleTimeString()}</time>
        </li>
      ))}
    </ol>
  );
}
