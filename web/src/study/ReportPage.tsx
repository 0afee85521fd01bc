// A report: one study, all of whose data is in the document.

import { useMemo } from "preact/hooks";
import type { Report, TrialDetails } from "../types.ts";
import { type Reader, updated } from "./model.ts";
import { StudyPage } from "./StudyPage.tsx";

/** From gzip in Base64. */
export function unpackReport(text: string): Promise<Report> {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length).map((_, index) => binary.charCodeAt(index));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

export function ReportPage({ report }: { report: Report }) {
  const study = useMemo(() => updated(undefined, report), [report]);
  const reader: Reader = {
    curves: async (metric) => ({
      metrics: report.curves.map((each) => each.metric),
      curves: report.curves.find((each) => each.metric === metric)?.trials ?? {},
    }),
    details: async (trial) => report.trials[trial] as TrialDetails,
  };
  return <StudyPage study={study} clock={report.clock} analysis={report} reader={reader} />;
}
