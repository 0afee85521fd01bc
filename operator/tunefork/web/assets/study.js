// Prepares the page's data: trial numbers are replaced by the trials.

const STATES = ["Completed", "Running", "Paused", "Pruned", "Failed", "Pending"];
// More lines than this are unreadable, and slow to draw.
const MAX_LINES = 600;

function prepareStudy(data) {
  // Maps, because a plain object has a `constructor` even if the trial has no parameter of that name.
  const mapped = (object) => new Map(Object.entries(object));
  const trials = data.trials.map((trial) => ({ ...trial, params: mapped(trial.params), values: mapped(trial.values) }));
  const [ranking, front] = [data.ranking, data.front].map((numbers) => numbers.map((number) => trials[number]));
  ranking.forEach((trial, index) => (trial.rank = index));
  front.forEach((trial) => (trial.isBest = true));
  return { ...data, trials, ranking, front, ordered: [...new Set([...front, ...ranking, ...trials])] };
}

/** The trial's score, if it has one that counts. */
const score = (trial, { metric }) => (trial.state === "Failed" ? undefined : trial.values.get(metric));

/** At most MAX_LINES of the trials, which come best first: the very best, and an even sample of the others. */
function sampled(trials) {
  if (trials.length <= MAX_LINES) return trials;
  const top = MAX_LINES / 6;
  const stride = (trials.length - top) / (MAX_LINES - top);
  return Array.from({ length: MAX_LINES }, (_, at) => trials[at < top ? at : top + Math.floor((at - top) * stride)]);
}

function sampleNote(trials) {
  return trials.length > MAX_LINES
    ? ` Drawn: ${MAX_LINES} of ${pluralize(trials.length, "trial")}, with the best.`
    : "";
}

function lineage(study, trial) {
  const ancestors = [];
  for (let each = trial; each; each = study.trials[each.parent]) ancestors.push(each);
  return ancestors.reverse();
}
