// A trial's output. The live page reads all of it in pieces, and a report holds its end.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { navigate, param } from "../address.ts";
import { request, usePoll } from "../api.ts";
import { formatCount, formatValue } from "../format.ts";
import type { OutputPiece, Trial, TrialDetails } from "../types.ts";
import { Problem, Select } from "../ui/basics.tsx";
import { epochOf, type Study } from "./model.ts";

const POLL_SECONDS = 2;
const FIRST_BYTES = 64 * 1024;
const PIECE_BYTES = 256 * 1024;
// A live run that prints more than this loses its earliest text from the screen.
const MOST_FOLLOWED_BYTES = 4 * 1024 * 1024;

interface Props {
  study: Study;
  trial: Trial;
}

/** It follows the end unless the reader has scrolled up. Each piece is a node of its own, so a selection survives. */
function Text({ pieces }: { pieces: Pick<OutputPiece, "start" | "text">[] }) {
  const node = useRef<HTMLPreElement>(null);
  const { scrollTop = 0, scrollHeight = 0, clientHeight = 0 } = node.current ?? {};
  const isFollowing = scrollHeight - scrollTop - clientHeight < 8 && getSelection()?.isCollapsed !== false;
  useLayoutEffect(() => {
    if (isFollowing || !scrollHeight) node.current?.scrollTo(0, node.current.scrollHeight);
  }, [pieces.at(-1)?.start]);
  return (
    <pre ref={node} class="output">
      {pieces.map(({ start, text }) => (
        <span key={start}>{text}</span>
      ))}
    </pre>
  );
}

export function Tail({ study, trial, details }: Props & { details: TrialDetails | undefined }) {
  if (!details?.output) return <p class="note">{details?.omitted ?? "There is none."}</p>;
  return (
    <>
      <Text pieces={[{ start: 0, text: details.output }]} />
      <p class="note">
        This is its end. For all of it: <code>{`tunefork logs ${study.name} ${trial.number}`}</code>
      </p>
    </>
  );
}

export function Output(props: Props & { path: string }) {
  const [run, rank] = [param("run"), param("rank") || "0"];
  if (props.trial.state === "Pending" && !props.trial.seconds) return <p class="note">It has not started.</p>;
  return <RunOutput key={`${epochOf(props.study)} ${run} ${rank}`} {...props} run={run} rank={rank} />;
}

interface Followed {
  trial: Trial;
  latest: OutputPiece;
  pieces: OutputPiece[];
}

function RunOutput({ path, study, trial, run, rank }: Props & { path: string; run: string; rank: string }) {
  const read = (query: Record<string, number>) => {
    const fields = Object.entries({ run, rank, ...query }).filter(([, value]) => value !== "");
    return request<OutputPiece>(
      `${path}/trials/${trial.number}/output?${fields.map((pair) => pair.join("=")).join("&")}`,
    );
  };
  async function follow(last: Followed | undefined): Promise<Followed> {
    const isComplete = last && last.latest.end >= last.latest.size && !last.latest.runs[last.latest.run]?.live;
    if (isComplete && last.trial === trial) return last;
    const latest = await read(last ? { run: last.latest.run, start: last.latest.end } : { start: -FIRST_BYTES });
    // With no run chosen, the trial's next run is shown once it begins.
    if (last && !run && latest.run < latest.runs.length - 1) return follow(undefined);
    const pieces = [...(last?.pieces ?? []), ...(latest.text ? [latest] : [])];
    return { trial, latest, pieces: pieces.filter(({ end }) => end > latest.end - MOST_FOLLOWED_BYTES) };
  }
  const { value, error } = usePoll("", POLL_SECONDS, follow);
  const [earlier, setEarlier] = useState<OutputPiece[]>([]);
  const [failure, setFailure] = useState<Error>();
  if (!value) return error ? <Problem error={error} /> : <p class="note">Reading the output…</p>;

  const { runs, ranks, run: shown, size } = value.latest;
  const joins = earlier.at(-1)?.run === shown && (earlier.at(-1)?.end ?? 0) >= (value.pieces[0]?.start ?? 0);
  const before = joins ? earlier : [];
  const pieces = [...before, ...value.pieces];
  const start = pieces[0]?.start ?? 0;

  async function readEarlier() {
    setEarlier([await read({ run: shown, start: Math.max(0, start - PIECE_BYTES), end: start }), ...before]);
  }

  async function download() {
    const texts = [];
    for (let [at, last] = [0, -1]; at < size && at > last;) {
      const piece = await read({ run: shown, start: at });
      texts.push(piece.text);
      [last, at] = [at, piece.end];
    }
    const href = URL.createObjectURL(new Blob(texts, { type: "text/plain" }));
    Object.assign(document.createElement("a"), {
      href,
      download: `${study.name}-trial-${trial.number}-run-${shown + 1}.txt`,
    }).click();
    URL.revokeObjectURL(href);
  }

  const attempt = (action: () => Promise<void>) => () => action().then(() => setFailure(undefined), setFailure);
  const runOptions = runs.map(({ seed, fromStep }, index) => {
    const from = fromStep === null ? "the start" : `${study.unit} ${formatValue(fromStep)}`;
    return [String(index), `Run ${index + 1} of ${runs.length}: seed ${seed}, from ${from}`];
  });
  const rankOptions = Array.from({ length: ranks }, (_, each) => [String(each), `Rank ${each}`]);
  return (
    <>
      <div class="tools">
        {runs.length > 1 && (
          <Select label="Run" value={String(shown)} options={runOptions} onChange={(run) => navigate({ run })} />
        )}
        {ranks > 1 && (
          <Select label="Rank" value={rank} options={rankOptions} onChange={(rank) => navigate({ rank })} />
        )}
        {start > 0 && (
          <button type="button" onClick={attempt(readEarlier)}>
            Show earlier ({formatCount(Math.ceil(start / 1024))} KiB)
          </button>
        )}
        {size > 0 && (
          <button type="button" onClick={attempt(download)}>
            Download
          </button>
        )}
      </div>
      <Problem error={error ?? failure} />
      {pieces.length ? <Text pieces={pieces} /> : <p class="note">There is none.</p>}
    </>
  );
}
