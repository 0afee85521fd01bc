// The table of trials.

import { useMemo } from "preact/hooks";
import { navigate, param } from "../address.ts";
import { asScalar, capitalize, formatDuration, own } from "../format.ts";
import type { Trial } from "../types.ts";
import { Badge, Card, Toggle } from "../ui/basics.tsx";
import { type Column, Search, Table } from "../ui/Table.tsx";
import { filterKeys } from "./filters.ts";
import { paramOf, stateCounts } from "./model.ts";
import { openTrial, TrialLink } from "./picker.tsx";
import type { View } from "./view.ts";

function columnsOf({ study, clock }: View): Column<Trial>[] {
  const metric = (name: string): Column<Trial> => ({
    key: `value.${name}`,
    name,
    value: (trial) => own(trial.values, name),
  });
  const seconds = (trial: Trial) => clock.liveSeconds[trial.number] ?? trial.seconds;
  // The columns of results/columns.py that need more than the default look. To add a column, go there.
  const looks: Record<string, Partial<Column<Trial>>> = {
    seconds: { name: "Time", value: seconds, show: (trial) => formatDuration(seconds(trial)), highFirst: true },
    note: { class: "long" },
  };
  const rank: Column<Trial> = { key: "rank", name: "Rank", value: (trial) => study.ranks.get(trial.number) };
  return [
    {
      key: "trial",
      name: "Trial",
      class: "fixed",
      value: (trial) => trial.number,
      show: (trial) => <TrialLink number={trial.number} />,
    },
    ...(study.objectives.length > 1 ? [] : [rank]),
    { key: "state", name: "State", value: (trial) => trial.state, show: (trial) => <Badge state={trial.state} /> },
    ...study.objectives.map((each) => ({
      ...metric(each.metric),
      highFirst: each.direction === "maximize",
      class: "score",
    })),
    ...study.constrained.map(metric),
    { key: "step", name: study.unit, value: (trial) => trial.step, highFirst: true },
    ...study.parameters.map(({ name }) => ({
      key: `param.${name}`,
      name,
      value: (trial: Trial) => paramOf(trial, name),
    })),
    ...study.columns.map((key) => ({
      key,
      name: capitalize(key),
      value: (trial: Trial) => asScalar(trial[key as keyof Trial] ?? undefined),
      ...looks[key],
    })),
  ];
}

function found(trials: Trial[], search: string): Trial[] {
  const words = search.trim().toLowerCase();
  if (/^\d+$/.test(words)) return trials.filter((trial) => trial.number === Number(words));
  return words ? trials.filter((trial) => trial.note.toLowerCase().includes(words)) : trials;
}

export function TrialTable({ view }: { view: View }) {
  const [{ study, matching }, search] = [view, param("search")];
  const rows = useMemo(() => found(matching, search), [matching, search]);
  const counts = useMemo(() => stateCounts(study), [study.trials]);
  if (!study.trials.length) return null;
  const tools = (
    <>
      <div class="tools">
        {counts.map(([state]) => (
          <Toggle
            key={state}
            isOn={state === param("state")}
            onClick={() => navigate({ state: state === param("state") ? null : state, page: null })}
          >
            {state}
          </Toggle>
        ))}
      </div>
      <Search label="Search the trials" hint="Trial number or note" />
    </>
  );
  return (
    <Card title="Trials" class="list" tools={tools}>
      <Table
        rows={rows}
        columns={columnsOf(view)}
        pageSize={15}
        view={["search", "state", ...filterKeys()].map(param).join()}
        idOf={(trial) => String(trial.number)}
        nameOf={(trial) => `trial ${trial.number}`}
        classOf={(trial) => (study.best.has(trial.number) ? "best" : "")}
        open={(trial) => openTrial(trial.number)}
        empty="No trial matches."
      />
    </Card>
  );
}
