// The query of the page's address, which holds the whole view.

import { signal } from "@preact/signals";

/** An empty value removes its key. */
export type Changes = Record<string, string | number | null | undefined>;

export const address = signal(new URLSearchParams(location.search));
addEventListener("popstate", () => {
  address.value = new URLSearchParams(location.search);
});

export const param = (key: string): string => address.value.get(key) ?? "";
export const listParam = (key: string): string[] => param(key).split(",").filter(Boolean);
export const keysFrom = (prefix: string): string[] => [...address.value.keys()].filter((key) => key.startsWith(prefix));
export const without = (keys: string[]): Changes => Object.fromEntries(keys.map((key) => [key, null]));

/** The current address with these changes. A `fresh` one keeps nothing else. */
export function hrefWith(changes: Changes, fresh = false): string {
  const query = new URLSearchParams(fresh ? "" : address.value);
  for (const [key, value] of Object.entries(changes)) {
    if ((value ?? "") === "") query.delete(key);
    else query.set(key, String(value));
  }
  return `?${query}`.replaceAll("%2C", ",").replaceAll("%2F", "/");
}

/** With `replace`, Back skips the view that is left, as it should for each key that is typed. */
export function navigate(changes: Changes, { fresh = false, replace = false } = {}): void {
  const href = hrefWith(changes, fresh);
  const query = new URLSearchParams(href);
  if (String(query) === String(address.value)) return;
  try {
    history[replace ? "replaceState" : "pushState"](null, "", href);
  } catch {
    // A sandboxed frame, as in a notebook, has no address to write to. The view still changes.
  }
  address.value = query;
  if (fresh) scrollTo(0, 0);
}

/** Adds the item to the list under the key, or removes it. */
export function toggleInList(key: string, item: string): void {
  const items = listParam(key);
  navigate({ [key]: (items.includes(item) ? items.filter((each) => each !== item) : [...items, item]).join() });
}
