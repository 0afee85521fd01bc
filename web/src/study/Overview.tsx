// The top of a study's page: what the study is, its best trial, and how far it has come.

import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";
import { formatCount, formatDate, formatDuration, formatValue, own, pluralize } from "../format.ts";
import type { Trial } from "../types.ts";
import { Badge, Card, coloured, Facts, Meter, Notice, Prose } from "../ui/basics.tsx";
import { StudyActions } from "./Actions.tsx";
import { stateCounts, trialsOf } from "./model.ts";
import { paramFacts, TrialLink } from "./picker.tsx";
import type { View } from "./view.ts";

const MOST_PARAMETERS = 10;

export function Heading({ view, namespace }: { view: View; namespace: string | undefined }) {
  const { study, actions } = view;
  const goals = study.objectives.map(({ direction, metric }) => `${direction} ${metric}`).join(", ");
  return (
    <header class="heading">
      <div>
        <div class="title">
          <h1>{study.name}</h1>
          <Badge state={study.phase} class="phase" />
        </div>
        <p class="about">
          {namespace && <span>{namespace}</span>}
          <span>{goals}</span>
          <span>{study.sampler} sampler</span>
          <span>{study.scheduler} scheduler</span>
          <span>last event {formatDate(study.updated)}</span>
        </p>
      </div>
      {actions && <StudyActions study={study} actions={actions} />}
      {study.phase === "Failed" && <Notice colour="Failed" text={study.message} />}
      {study.warnings.map((text, index) => (
        <Notice key={index} colour="Paused" text={text} />
      ))}
    </header>
  );
}

function Score({ trial, metric, caption }: { trial: Trial; metric: string; caption?: string }) {
  return (
    <div class="figure">
      <strong>{formatValue(own(trial.values, metric), 5)}</strong>
      <span>
        {caption} {metric}
        {caption && ", "}
        {caption && <TrialLink number={trial.number}>trial {trial.number}</TrialLink>}
      </span>
    </div>
  );
}

export function BestTrial({ view: { study } }: { view: View }) {
  const [best] = trialsOf(study, study.front);
  if (!best) {
    return (
      <Card
        title="Best trial"
        class="hero"
        note={`No trial has a score that counts${study.phase === "Failed" ? "" : " yet"}.`}
      />
    );
  }
  if (study.front.length > 1) {
    return (
      <Card title={`${pluralize(study.front.length, "trial")} on the Pareto front`} class="hero">
        <div class="figures">
          {study.objectives.map(({ metric, direction }, index) =>
            trialsOf(study, study.records[index]?.slice(-1) ?? []).map((trial) => (
              <Score
                key={metric}
                trial={trial}
                metric={metric}
                caption={direction === "minimize" ? "lowest" : "highest"}
              />
            )),
          )}
        </div>
      </Card>
    );
  }
  const pairs = paramFacts(best);
  const more: [string, ComponentChildren] = [
    `and ${pairs.length - MOST_PARAMETERS / 2} more`,
    <TrialLink key="all" number={best.number}>
      Show all
    </TrialLink>,
  ];
  const which = (
    <p>
      <TrialLink number={best.number}>Trial {best.number}</TrialLink>, {best.state.toLowerCase()} at {study.unit}{" "}
      {formatValue(best.step)}
    </p>
  );
  return (
    <Card title="Best trial" class="hero" tools={which}>
      <div class="figures">
        {study.objectives.map(({ metric }) => (
          <Score key={metric} trial={best} metric={metric} />
        ))}
      </div>
      <Facts pairs={pairs.length > MOST_PARAMETERS ? [...pairs.slice(0, MOST_PARAMETERS / 2), more] : pairs} />
    </Card>
  );
}

export function StateCounts({ counts, shareSpent = 1 }: { counts: [string, number][]; shareSpent?: number }) {
  const total = counts.reduce((sum, [, count]) => sum + count, 0);
  return (
    <>
      <Meter parts={counts.map(([colour, count]) => ({ colour, share: (count * shareSpent) / total }))} />
      <div class="legend">
        {counts.map(([state, count]) => (
          <span key={state} class="dot" style={coloured(state)}>
            <b>{formatCount(count)}</b>
            {state.toLowerCase()}
          </span>
        ))}
      </div>
    </>
  );
}

export function Progress({ view: { study, clock } }: { view: View }) {
  const counts = useMemo(() => stateCounts(study), [study.trials]);
  return (
    <Card title="Progress" class="hero" tools={<p>{clock.progress}</p>}>
      <StateCounts counts={counts} shareSpent={clock.shareSpent} />
      {study.phase !== "Failed" && study.message && (
        <p class="note">
          <Prose text={`${study.phase}: ${study.message}`} />
        </p>
      )}
      <Facts
        pairs={[
          ["GPU time", formatDuration(clock.gpuSeconds)],
          ["Elapsed", formatDuration(clock.duration)],
          ["Steps trained", formatCount(study.steps)],
          ["Parallelism", study.parallelism],
        ]}
      />
    </Card>
  );
}
