// Who was forked from whom, and the parameters that the best weights were trained with.

/** Each trial followed by its descendants. Later forks come first, so that no branch crosses another. */
function treeOrder(trials) {
  const children = Map.groupBy(trials, (trial) => trial.parent);
  const order = [];
  const stack = children
    .get(null)
    .filter((trial) => children.has(trial.number))
    .reverse();
  while (stack.length) {
    order.push(stack.pop());
    stack.push(...(children.get(order.at(-1).number) ?? []).toSorted((a, b) => a.forkStep - b.forkStep));
  }
  return order;
}

function forkTree({ study }) {
  if (study.trials.every((trial) => trial.parent === null)) return null;
  const order = treeOrder(study.trials);
  const rows = new Map(order.map((trial, row) => [trial.number, row]));
  const branch = (trial, until = trial.step) => {
    const row = rows.get(trial.number);
    const from = trial.forkStep ?? 0;
    return { trial, xs: [from, from, until], ys: [rows.get(trial.parent) ?? row, row, row] };
  };
  const winning = study.schedule.filter((stage) => rows.has(stage.trial));
  const bestPath = winning.map((stage) => branch(study.trials[stage.trial], stage.to));
  const tips = order.map((trial) => point(trial, trial.step, rows.get(trial.number)));
  const size = order.length > 100 ? 1.5 : 3;
  return {
    note: "Each branch starts from its parent's weights, with changed parameters.",
    x: stepAxis(study, [0, ...order.map((trial) => trial.step)]),
    y: { low: order.length - 0.5, high: -0.5, labels: order.map((trial) => `trial ${trial.number}`), bare: true },
    layers: [
      { shape: "line", colour: "Pruned", size: size / 2.2, items: order.map((trial) => branch(trial)) },
      ...byState(tips, { shape: "dot", size }),
      { shape: "line", colour: "best", size: 2.5, label: "The best weights", items: bestPath },
      { shape: "dot", colour: "best", size: 4, items: tips.filter(({ trial }) => trial.isBest) },
    ],
  };
}

function winningSchedule({ study, open }) {
  if (study.schedule.length < 2) return null;
  const stages = study.schedule.map((stage) => ({ ...stage, trial: study.trials[stage.trial] }));
  const names = study.parameters.map(({ name }) => name);
  const changing = names.filter((name) => new Set(stages.map(({ trial }) => trial.params.get(name))).size > 1);
  const cell = (name, index) => {
    const [before, now] = [stages[index - 1] ?? stages[0], stages[index]].map(({ trial }) => trial.params.get(name));
    return [formatValue(now), el("span.trend", now === before ? "" : now > before ? "↑" : "↓")];
  };
  const rows = stages.map(({ trial, from, to }, index) => [
    `${from}–${formatValue(to)}`,
    trialLink(trial, open),
    ...changing.map((name) => cell(name, index)),
  ]);
  return {
    note: `The parameters that changed as trial ${stages.at(-1).trial.number}'s weights were trained.`,
    content: grid([study.unit, "Trial", ...changing], rows),
  };
}
