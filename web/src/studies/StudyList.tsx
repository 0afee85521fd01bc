// The list of studies, with search, filters and sorting. It is filtered here, so an update holds only what changed.

import { useMemo } from "preact/hooks";
import { navigate, param } from "../address.ts";
import { request, usePoll } from "../api.ts";
import { formatCount, formatDate, formatDuration, formatValue, pluralize } from "../format.ts";
import type { DeletedStudy, StudyListUpdate, StudyRow } from "../types.ts";
import { Badge, Link, Notice, Problem, Select, Toggle, useTitle } from "../ui/basics.tsx";
import { type Column, Grid, Search, SelectionButtons, Table } from "../ui/Table.tsx";
import { CompareStudies } from "./CompareStudies.tsx";

const POLL_SECONDS = 3;
const DELETED = "Deleted";

const COLUMNS: Column<StudyRow>[] = [
  {
    key: "name",
    name: "Study",
    class: "name",
    value: (row) => row.name,
    show: (row) => (
      <Link to={{ study: row.id }} fresh>
        {row.name}
      </Link>
    ),
  },
  { key: "namespace", name: "Namespace", value: (row) => row.namespace },
  { key: "phase", name: "Phase", value: (row) => row.phase, show: (row) => <Badge state={row.phase} /> },
  {
    key: "best",
    name: "Best",
    value: (row) => row.bestValue,
    show: (row) => (
      <>
        <b>{formatValue(row.bestValue ?? undefined, 5)}</b> <span class="note">{row.metric}</span>
      </>
    ),
  },
  { key: "trials", name: "Progress", value: (row) => row.trials, show: (row) => row.progress, highFirst: true },
  {
    key: "gpu",
    name: "GPU time",
    value: (row) => row.gpuHours,
    show: (row) => formatDuration(row.gpuHours * 3600),
    highFirst: true,
  },
  {
    key: "created",
    name: "Created",
    value: (row) => row.created,
    show: (row) => (row.created ? formatDate(row.created) : "–"),
    highFirst: true,
  },
  { key: "note", name: "Note", class: "long", value: (row) => row.message },
];

/** The newest come first. */
async function follow(last: StudyListUpdate | undefined): Promise<StudyListUpdate> {
  const update = await request<StudyListUpdate>(last ? `studies?since=${encodeURIComponent(last.cursor)}` : "studies");
  const kept = update.reset ? [] : (last?.studies ?? []);
  const stale = new Set([...update.removed, ...update.studies.map((row) => row.id)]);
  if (!stale.size) return { ...update, studies: kept };
  const studies = [...kept.filter((row) => !stale.has(row.id)), ...update.studies];
  return { ...update, studies: studies.sort((a, b) => b.created - a.created || (a.id < b.id ? -1 : 1)) };
}

/** Whether every word of the search is in one of the texts. */
function isFound(search: string, texts: string[]): boolean {
  const all = texts.join(" ").toLowerCase();
  return search
    .toLowerCase()
    .split(/\s+/)
    .every((word) => all.includes(word));
}

const textsOf = (row: StudyRow) => [row.id, row.metric, ...Object.entries(row.labels).map((pair) => pair.join("="))];

export function StudyList() {
  const { value: list, error } = usePoll("studies", POLL_SECONDS, follow);
  const [search, phase, namespace] = [param("search"), param("phase"), param("namespace")];
  const all = list?.studies;
  const found = useMemo(
    () => all?.filter((row) => (!namespace || row.namespace === namespace) && isFound(search, textsOf(row))) ?? [],
    [all, namespace, search],
  );
  const rows = useMemo(() => found.filter((row) => !phase || row.phase === phase), [found, phase]);
  const byPhase = Map.groupBy(found, (row) => row.phase);
  const phases = [...new Set([...(all ?? []).map((row) => row.phase), phase])]
    .filter((each) => each && each !== DELETED)
    .sort();
  const namespaces = [...new Set([...(all ?? []).map((row) => row.namespace), namespace])].filter(Boolean).sort();
  const isLocal = namespaces.every((each) => each === "-");
  useTitle("Studies");
  return (
    <>
      <Problem error={error} />
      <h1>Studies</h1>
      {list?.problems.map((text) => (
        <Notice key={text} colour="Paused" text={text} />
      ))}
      {!list && !error && <p class="reading">Reading the studies…</p>}
      {list && (
        <section class="card list studies" aria-label="Studies">
          <header>
            <Search label="Search the studies" hint="Name, metric or label" />
            {namespaces.length > 1 && (
              <Select
                label="Namespace"
                value={namespace}
                options={[["", "All namespaces"], ...namespaces.map((each) => [each])]}
                onChange={(namespace) => navigate({ namespace, page: null })}
              />
            )}
            <div class="tools">
              {[...phases, ...(isLocal && all?.length ? [] : [DELETED])].map((each) => (
                <Toggle
                  key={each}
                  isOn={each === phase}
                  onClick={() => navigate({ phase: each === phase ? null : each, page: null })}
                >
                  {each} {each !== DELETED && <small>{formatCount(byPhase.get(each)?.length ?? 0)}</small>}
                </Toggle>
              ))}
            </div>
          </header>
          {phase === DELETED ? (
            <DeletedStudies search={search} namespace={namespace} />
          ) : list.studies.length ? (
            <Table
              rows={rows}
              columns={COLUMNS.filter(({ key }) => key !== "namespace" || !isLocal)}
              pageSize={25}
              view={[search, phase, namespace].join()}
              idOf={(row) => row.id}
              nameOf={(row) => row.name}
              open={(row) => navigate({ study: row.id }, { fresh: true })}
              empty="No study matches."
            />
          ) : (
            <p class="reading">No studies in {list.where} yet. They appear here as they start.</p>
          )}
        </section>
      )}
      <div class="dock">
        <SelectionButtons />
      </div>
      {list && param("compare") && <CompareStudies rows={list.studies} />}
    </>
  );
}

const MOST_DELETED = 200;

function DeletedStudies({ search, namespace }: { search: string; namespace: string }) {
  const { value, error } = usePoll("deleted", 0, () =>
    request<{ studies: DeletedStudy[]; problems: string[] }>("deleted"),
  );
  if (!value) return error ? <Problem error={error} /> : <p class="reading">Reading the archive…</p>;
  const found = value.studies.filter(
    (each) => (!namespace || each.namespace === namespace) && isFound(search, [each.namespace, each.name]),
  );
  const date = (text: string | null) => (text ? formatDate(Date.parse(text) / 1000) : "–");
  return (
    <>
      {value.problems.map((text) => (
        <Notice key={text} colour="Paused" text={text} />
      ))}
      <Grid
        header={["Study", "Namespace", "Deleted", "Kept until", "To restore it"]}
        rows={found
          .slice(0, MOST_DELETED)
          .map((each) => [
            each.uid,
            each.name,
            each.namespace,
            date(each.deletedAt),
            date(each.keptUntil),
            <code key="how">{each.restore}</code>,
          ])}
      />
      <p class="note">
        {pluralize(found.length, "deleted study", "deleted studies")} found in the archive.{" "}
        {found.length > MOST_DELETED && `These are ${MOST_DELETED}; search for the others.`}
      </p>
    </>
  );
}
