// Keeps a study's page up to date from the server.

import { useRef } from "preact/hooks";
import { request, studyPath, usePoll } from "../api.ts";
import type { Analysis, Clock, Rights, StudyAnswer } from "../types.ts";
import { Problem } from "../ui/basics.tsx";
import { showToast } from "../ui/Toast.tsx";
import { epochOf, type Reader, type Study, updated } from "./model.ts";
import { StatusPage } from "./StatusPage.tsx";
import { StudyPage } from "./StudyPage.tsx";
import type { Actions } from "./view.ts";

const POLL_SECONDS = 2;
// The analysis takes time in proportion to the trials, so it is read less often for each of this many.
const TRIALS_PER_SECOND = 1000;

interface Followed extends Omit<StudyAnswer, "data"> {
  shown?: { study: Study; clock: Clock } | undefined;
}

async function follow(path: string, last: Followed | undefined): Promise<Followed> {
  const since = encodeURIComponent(last?.shown?.study.cursor ?? "");
  const { data, ...answer } = await request<StudyAnswer>(`${path}?since=${since}`);
  // While the log is out of reach for a moment, its trials stay on the screen.
  const isKept = last?.uid === answer.uid && (!answer.limited || answer.limited.reason === "Unavailable");
  const kept = isKept ? last.shown : undefined;
  if (!(data && (data.isWhole || kept))) return { ...answer, shown: kept };
  return { ...answer, shown: { study: updated(kept?.study, data), clock: data.clock } };
}

export function LiveStudy({ id }: { id: string }) {
  const path = studyPath(id);
  const { value, error, refresh } = usePoll<Followed>(id, POLL_SECONDS, (last) => follow(path, last));
  const problem = error ?? (value?.shown && value.limited ? new Error(value.limited.message) : undefined);
  return (
    <>
      <Problem error={problem} />
      {!value && !error && <p class="reading">Reading the study…</p>}
      {value?.shown && <LoadedStudy key={value.uid} path={path} followed={value} {...value.shown} refresh={refresh} />}
      {value?.limited && !value.shown && <StatusPage row={value.row} limited={value.limited} />}
    </>
  );
}

function LoadedStudy(props: { path: string; followed: Followed; study: Study; clock: Clock; refresh(): void }) {
  const { path, study, followed } = props;
  const { uid, row } = followed;
  const read = <T,>(part: string, query: Record<string, string> = {}) =>
    request<T>(`${path}/${part}?${new URLSearchParams({ ...query, uid })}`.replaceAll("%2C", ","));

  const analysedAt = useRef("");
  async function analyse(last: Analysis | undefined): Promise<Analysis> {
    if (last && analysedAt.current === study.cursor) return last;
    const update = await read<Analysis>("analysis", { since: last?.cursor ?? "" });
    analysedAt.current = study.cursor;
    return { ...update, runs: update.isWhole ? update.runs : { ...last?.runs, ...update.runs } };
  }
  const analysis = usePoll(
    epochOf(study),
    POLL_SECONDS + study.trials.length / TRIALS_PER_SECOND,
    analyse,
    study.phase,
  );
  const rights = usePoll(uid, 0, () => read<Rights>("rights"), study.phase);

  const reader: Reader = {
    path,
    curves: (metric, trials, points) => read("curves", { metric, trials: trials.join(), points: String(points) }),
    details: (trial) => read(`trials/${trial}`),
  };
  const send: Actions["send"] = async (action) => {
    try {
      showToast((await request<{ message: string }>(`${path}/actions`, "POST", { ...action, uid })).message);
    } finally {
      props.refresh();
      rights.refresh();
    }
  };
  const actions = rights.value?.act ? { budget: rights.value.budget, send } : undefined;
  const namespace = row.namespace === "-" ? undefined : row.namespace;
  return (
    <StudyPage
      study={study}
      clock={props.clock}
      analysis={analysis.value}
      reader={reader}
      actions={actions}
      namespace={namespace}
    />
  );
}
