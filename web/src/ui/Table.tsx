// Tables. The long ones are sorted, paged and selected through the address.

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { listParam, navigate, param, toggleInList } from "../address.ts";
import { formatCount, formatValue } from "../format.ts";
import type { Scalar } from "../types.ts";
import { Name } from "./basics.tsx";

/** As many as there are colours to tell them apart. */
export const MOST_SELECTED = 10;
export const selected = (): string[] => [...new Set(listParam("select"))].slice(0, MOST_SELECTED);

export interface Column<Row> {
  /** Its name in the address. */
  key: string;
  name: string;
  /** What it sorts by, and shows unless it has a `show`. */
  value(row: Row): Scalar | null | undefined;
  show?(row: Row): ComponentChildren;
  /** Whether a first click puts the highest first. */
  highFirst?: boolean;
  class?: string;
}

interface Props<Row> {
  rows: Row[];
  columns: Column<Row>[];
  pageSize: number;
  idOf(row: Row): string;
  /** What a row's checkbox is called. */
  nameOf(row: Row): string;
  classOf?(row: Row): string;
  open(row: Row): void;
  empty: string;
}

/** Rows with no value come last in either order. */
function sorted<Row>(rows: Row[], column: Column<Row> | undefined, order: number): Row[] {
  if (!column) return rows;
  const pairs = rows.map((row) => ({ row, value: column.value(row) ?? "" }));
  pairs.sort(({ value: a }, { value: b }) => {
    if (a === "" || b === "") return Number(a === "") - Number(b === "");
    if (typeof a !== typeof b) return order * (typeof a > typeof b ? 1 : -1);
    return order * (Number(a > b) - Number(a < b));
  });
  return pairs.map(({ row }) => row);
}

function hasSelectedText(node: Element | null): boolean {
  const selection = getSelection();
  return Boolean(node && selection && !selection.isCollapsed && selection.containsNode(node, true));
}

/**
 * An update may reorder the rows, but must disturb nothing. So they stay in place while text in them is selected, and
 * the row with the focus stays on the page and keeps the focus. When the user changes the `view`, nothing is held.
 */
function useSteadyRows<Row>(wanted: Row[], all: Row[], idOf: (row: Row) => string, view: string) {
  const body = useRef<HTMLTableSectionElement>(null);
  const last = useRef({ view, ids: [] as string[] });
  const focused = body.current?.contains(document.activeElement) ? (document.activeElement as HTMLElement) : null;
  const find = (id: string | undefined) => all.find((row) => idOf(row) === id) ?? [];
  let rows = wanted;
  if (last.current.view === view && hasSelectedText(body.current)) rows = last.current.ids.flatMap(find);
  else if (last.current.view === view && focused) {
    rows = [...new Set(wanted.concat(find(focused.closest("tr")?.dataset.id)))];
  }
  last.current = { view, ids: rows.map(idOf) };
  useLayoutEffect(() => {
    if (focused && document.activeElement === document.body) focused.focus({ preventScroll: true });
  });
  return { body, rows };
}

export function Table<Row>(props: Props<Row> & { view: string }) {
  const { columns, idOf, pageSize } = props;
  const [sort, chosen] = [param("sort"), selected()];
  const [order, sortKey] = sort.startsWith("-") ? [-1, sort.slice(1)] : [1, sort];
  const sortColumn = columns.find(({ key }) => key === sortKey);
  const all = useMemo(() => sorted(props.rows, sortColumn, order), [props.rows, sort]);
  const pages = Math.ceil(all.length / pageSize);
  const page = Math.max(1, Math.min(Math.trunc(Number(param("page"))) || 1, pages));
  const start = (page - 1) * pageSize;
  const { body, rows } = useSteadyRows(all.slice(start, start + pageSize), all, idOf, `${props.view} ${sort} ${page}`);

  function heading({ key, name, highFirst, class: kind }: Column<Row>) {
    const isDescending = key === sortKey ? order > 0 : highFirst;
    const direction = key !== sortKey ? "none" : order > 0 ? "ascending" : "descending";
    return (
      <th key={key} class={kind} aria-sort={direction}>
        <button type="button" onClick={() => navigate({ sort: isDescending ? `-${key}` : key, page: null })}>
          <Name text={name} />
        </button>
      </th>
    );
  }

  function line(row: Row) {
    const id = idOf(row);
    const open = (event: MouseEvent) =>
      !(event.target as Element).closest("a, .pick") && !hasSelectedText(body.current) && props.open(row);
    return (
      <tr key={id} data-id={id} class={`opens ${props.classOf?.(row) ?? ""}`} onClick={open}>
        <td class="pick">
          <label>
            <input
              type="checkbox"
              aria-label={`Select ${props.nameOf(row)}`}
              checked={chosen.includes(id)}
              disabled={!chosen.includes(id) && chosen.length >= MOST_SELECTED}
              onChange={() => toggleInList("select", id)}
            />
          </label>
        </td>
        {columns.map(({ key, value, show, class: kind }) => (
          <td key={key} class={kind} title={show && kind !== "long" ? undefined : String(value(row) ?? "")}>
            {show ? show(row) : formatValue(value(row))}
          </td>
        ))}
      </tr>
    );
  }

  const turn = (text: string, to: number) => (
    <button type="button" disabled={to < 1 || to > pages} onClick={() => navigate({ page: to > 1 ? to : null })}>
      {text}
    </button>
  );
  const range = `${formatCount(start + 1)}–${formatCount(Math.min(start + pageSize, all.length))}`;
  return (
    <>
      <div class="scrolls">
        <table>
          <thead>
            <tr>
              <th class="pick" aria-label="Select to compare" />
              {columns.map(heading)}
            </tr>
          </thead>
          <tbody ref={body}>{rows.map(line)}</tbody>
        </table>
      </div>
      <footer>
        <p>{all.length ? `${range} of ${formatCount(all.length)}` : props.empty}</p>
        {pages > 1 && turn("Previous", page - 1)}
        {pages > 1 && turn("Next", page + 1)}
      </footer>
    </>
  );
}

/** A short table that only shows. Each row has a key, and then its cells. */
export function Grid(props: { header: ComponentChildren[]; rows: [key: string | number, ...ComponentChildren[]][] }) {
  return (
    <div class="scrolls">
      <table class="grid">
        <thead>
          <tr>
            {props.header.map((cell, index) => (
              <th key={index}>{typeof cell === "string" ? <Name text={cell} /> : cell}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {props.rows.map(([key, ...cells]) => (
            <tr key={key}>
              {cells.map((cell, index) => (
                <td key={index}>{cell}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

export function Search({ label, hint }: { label: string; hint: string }) {
  const onInput = (event: Event) =>
    navigate({ search: (event.target as HTMLInputElement).value, page: null }, { replace: param("search") !== "" });
  return <input type="search" aria-label={label} placeholder={hint} value={param("search")} onInput={onInput} />;
}

/** The selection's part of the bar at the foot of the screen. */
export function SelectionButtons() {
  const count = selected().length;
  if (!count) return null;
  return (
    <>
      <button type="button" aria-label="Clear the selection" onClick={() => navigate({ select: null })}>
        {count} selected ×
      </button>
      <button type="button" class="primary" onClick={() => navigate({ compare: 1 })}>
        Compare
      </button>
    </>
  );
}
