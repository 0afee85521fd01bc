// A study whose log cannot be read, as its status shows it. This is what the `view` role sees.

import { capitalize, formatDuration, formatValue, own } from "../format.ts";
import type { Limited, StudyRow } from "../types.ts";
import { Badge, Card, Facts, Notice, Prose, useTitle } from "../ui/basics.tsx";
import { Grid } from "../ui/Table.tsx";
import { paramOf } from "./model.ts";
import { StateCounts } from "./Overview.tsx";
import { paramFacts } from "./picker.tsx";

export function StatusPage({ row, limited }: { row: StudyRow; limited: Limited }) {
  const leaders = limited.status?.leaderboard ?? [];
  const keysOf = (field: "params" | "values") => [
    ...new Set(leaders.flatMap((trial) => Object.keys(trial[field] ?? {}))),
  ];
  const [metrics, params] = [keysOf("values"), keysOf("params")];
  const counts = Object.entries(limited.status?.trials ?? {}).filter(([state, count]) => count && state !== "total");
  useTitle(row.name);
  return (
    <>
      <header class="heading">
        <div>
          <div class="title">
            <h1>{row.name}</h1>
            <Badge state={row.phase} class="phase" />
          </div>
          <p class="about">
            {row.namespace !== "-" && <span>{row.namespace}</span>}
            <span>
              {row.direction} {row.metric}
            </span>
          </p>
        </div>
        <Notice colour="Completed" text={limited.message}>
          <b>Only its status is shown. </b>
        </Notice>
      </header>
      <div class="row">
        <Card title="Best trial" class="hero">
          <div class="figures figure">
            <strong>{formatValue(row.bestValue ?? undefined, 5)}</strong>
            <span>{row.metric}</span>
          </div>
          <Facts pairs={leaders.slice(0, 1).flatMap(paramFacts)} />
        </Card>
        <Card title="Progress" class="hero" tools={<p>{row.progress}</p>}>
          <StateCounts counts={counts.map(([state, count]) => [capitalize(state), count])} />
          <p class="note">
            <Prose text={row.message} />
          </p>
          <Facts pairs={[["GPU time", formatDuration(row.gpuHours * 3600)]]} />
        </Card>
      </div>
      {leaders.length > 0 && (
        <Card title="Leading trials">
          <Grid
            header={["Trial", "State", ...metrics, ...params]}
            rows={leaders.map((trial) => [
              trial.number,
              trial.number,
              <Badge key="state" state={trial.state} />,
              ...metrics.map((name) => formatValue(own(trial.values, name))),
              ...params.map((name) => formatValue(paramOf(trial, name))),
            ])}
          />
        </Card>
      )}
    </>
  );
}
