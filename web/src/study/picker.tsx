// How a trial is shown where it is pointed at, and how it is opened.

import type { ComponentChildren } from "preact";
import { navigate } from "../address.ts";
import type { Picker } from "../charts/Plot.tsx";
import { formatValue, own } from "../format.ts";
import type { Trial } from "../types.ts";
import { Badge, Facts, Link } from "../ui/basics.tsx";
import { paramOf, type Study, trialsOf } from "./model.ts";

const MOST_FACTS = 12;
/** The keys of the address that belong to an open trial. */
export const TRIAL_CLOSED = { trial: null, run: null, rank: null, "zoom.curves-trial": null };

export const openTrial = (trial: number): void => navigate({ ...TRIAL_CLOSED, trial });

export function TrialLink({ number, children }: { number: number; children?: ComponentChildren }) {
  return (
    <Link to={{ ...TRIAL_CLOSED, trial: number }} label={children ? undefined : `Trial ${number}`}>
      {children ?? number}
    </Link>
  );
}

export const paramFacts = (trial: Pick<Trial, "params">): [string, string, string][] =>
  Object.keys(trial.params).map((name) => [name, formatValue(paramOf(trial, name)), String(paramOf(trial, name))]);

export function trialPicker(study: Study): Picker {
  const tip = (trial: Trial) => {
    const scores = study.objectives.map(({ metric }): [string, string] => [
      metric,
      formatValue(own(trial.values, metric)),
    ]);
    const step: [string, string] = [study.unit, formatValue(trial.step)];
    return (
      <div key={trial.number}>
        <div class="title">
          <b>Trial {trial.number}</b>
          <Badge state={trial.state} />
        </div>
        <Facts pairs={[...scores, step, ...paramFacts(trial)].slice(0, MOST_FACTS)} />
      </div>
    );
  };
  return { open: openTrial, tip: (number) => trialsOf(study, [number]).map(tip) };
}
