// What every panel of a study is given.

import type { Analysis, Clock, Objective, Trial } from "../types.ts";
import type { Dimension } from "./filters.ts";
import type { Reader, Study } from "./model.ts";

export interface Actions {
  budget: Record<string, number | string>;
  /** Resolves once the study has done it, and its answer is shown. It rejects with the server's error. */
  send(action: { action: string; [field: string]: unknown }): Promise<void>;
}

export interface Shown {
  study: Study;
  clock: Clock;
  analysis: Analysis | undefined;
  reader: Reader;
  /** Unset for a user who may only look, and in a report. */
  actions?: Actions | undefined;
}

export interface View extends Shown {
  objective: Objective;
  dimensions: Dimension[];
  /** The trials that pass the filters, best first. */
  matching: Trial[];
}
