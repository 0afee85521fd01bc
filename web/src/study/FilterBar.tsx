// The filters that are on, and the form that sets one without dragging.

import { navigate, param } from "../address.ts";
import { pluralize } from "../format.ts";
import { Dialog, Form } from "../ui/basics.tsx";
import { SelectionButtons } from "../ui/Table.tsx";
import { type Dimension, filterLabel, filterOf, setFilter } from "./filters.ts";

export function FilterBar({ dimensions, count }: { dimensions: Dimension[]; count: number }) {
  const filters = dimensions.flatMap((dimension) => {
    const filter = filterOf(dimension);
    return filter ? { key: dimension.key, label: filterLabel(dimension, filter) } : [];
  });
  if (param("state")) filters.push({ key: "state", label: param("state") });
  return (
    <div class="dock">
      {filters.length > 0 && <span class="count">{pluralize(count, "trial")}</span>}
      {filters.map(({ key, label }) => (
        <button
          key={key}
          type="button"
          class="filter"
          title="Remove this filter"
          onClick={() => navigate({ [key]: null, page: null })}
        >
          {label} ×
        </button>
      ))}
      <SelectionButtons />
    </div>
  );
}

export function FilterDialog({ dimension }: { dimension: Dimension }) {
  const { labels, whole } = dimension.axis;
  const filter = filterOf(dimension);

  function apply(fields: FormData) {
    const [low, high] = [Number(fields.get("low") || -Infinity), Number(fields.get("high") || Infinity)];
    const [absent, choices] = [fields.has("absent"), fields.getAll("choice").map(String)];
    if (low > high) throw new Error("The lower bound is above the upper one.");
    const isOpen = labels ? !choices.length && !absent : low === -Infinity && high === Infinity;
    const onlyAbsent = absent ? { low, high, choices, absent } : undefined;
    setFilter(dimension, isOpen ? onlyAbsent : { low, high, absent, ...(labels && { choices }) });
  }

  const bound = (name: "low" | "high", text: string) => (
    <label>
      {text}
      <input
        name={name}
        type="number"
        step={whole ? 1 : "any"}
        defaultValue={Number.isFinite(filter?.[name]) ? String(filter?.[name]) : ""}
      />
    </label>
  );
  return (
    <Dialog title={`Filter by ${dimension.name}`} onClose={() => navigate({ filter: null }, { replace: true })}>
      <Form submit="Apply" onSubmit={apply}>
        {labels?.map((label) => (
          <label key={label} class="check">
            <input
              name="choice"
              type="checkbox"
              value={label}
              defaultChecked={filter?.choices?.includes(label) ?? false}
            />
            {label}
          </label>
        )) ?? (
          <div class="fields">
            {bound("low", "At least")}
            {bound("high", "At most")}
          </div>
        )}
        <label class="check">
          <input name="absent" type="checkbox" defaultChecked={filter?.absent ?? false} />
          Trials that have none
        </label>
      </Form>
    </Dialog>
  );
}
