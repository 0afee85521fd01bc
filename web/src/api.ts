// Requests to the server, and polling.

import { signal } from "@preact/signals";
import { useEffect, useRef, useState } from "preact/hooks";
import type { User } from "./types.ts";

const SLOWEST_POLL_MS = 15_000;

export class ApiError extends Error {
  /** It is 0 if the server did not answer. */
  status: number;

  constructor(message: string, status: number) {
    super(message);
    this.status = status;
  }

  /** Whether what was shown must leave the screen, because it is gone or the user may no longer see it. */
  get isFinal(): boolean {
    return [401, 403, 404].includes(this.status);
  }
}

/** How to sign in and why, once the server has said that the user is not signed in. */
export const signedOut = signal<{ signIn: User["signIn"]; error?: string } | null>(null);

export async function request<T>(path: string, method = "GET", body?: object): Promise<T> {
  const headers = { "X-Tunefork": "1", "Content-Type": "application/json" };
  const options = { method, headers, body: body ? JSON.stringify(body) : null, redirect: "manual" } as const;
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new ApiError("The server does not answer. If `tunefork ui` was started again, open its new address.", 0);
  });
  if (response.ok) return response.status === 204 ? (undefined as T) : response.json();
  // A proxy answers for itself when its session has ended: with a redirect, or with a page of its own.
  const status = response.type === "opaqueredirect" ? 401 : response.status;
  const text = await response.text();
  const type = response.headers.get("Content-Type") ?? "";
  const answer = type.includes("json") ? JSON.parse(text) : type.includes("text/plain") && text ? { error: text } : {};
  if (status === 401) signedOut.value = { signIn: "proxy", ...answer };
  throw new ApiError(answer.error ?? `The server answered ${status} ${response.statusText}.`, status);
}

export const studyPath = (id: string): string => `studies/${id.split("/").map(encodeURIComponent).join("/")}`;

export interface Polled<T> {
  value?: T | undefined;
  error?: Error | undefined;
  /** Reads again at once. */
  refresh(): void;
}

/**
 * Calls `read` with its last result, every `seconds` while the tab is visible. With 0 seconds it reads once, and again
 * after an error. A new `key` forgets the result, and a new `version` reads again at once. Reads never overlap.
 */
export function usePoll<T>(
  key: string,
  seconds: number,
  read: (last: T | undefined) => Promise<T>,
  version?: unknown,
): Polled<T> {
  const [result, setResult] = useState<{ key: string; value?: T | undefined; error?: Error }>({ key });
  const latest = useRef({ read, seconds });
  const refresh = useRef(() => {});
  latest.current = { read, seconds };

  useEffect(() => {
    let value: T | undefined;
    let timer: number | undefined;
    let [isStopped, isReading, isDue] = [false, false, false];

    async function poll() {
      clearTimeout(timer);
      isDue = isReading || (document.hidden && value !== undefined);
      if (isDue || isStopped) return;
      isReading = true;
      const began = performance.now();
      let wait = latest.current.seconds;
      try {
        value = await latest.current.read(value);
        if (!isStopped)
          setResult((old) => (old.value === value && old.key === key && !old.error ? old : { key, value }));
      } catch (error) {
        if (error instanceof ApiError && error.isFinal) value = undefined;
        if (!isStopped) setResult({ key, value, error: error as Error });
        wait ||= 5;
      }
      isReading = false;
      // A slow read is followed by a longer wait, so that a large study does not keep a core busy.
      const delay = Math.max(1000 * wait, Math.min(3 * (performance.now() - began), SLOWEST_POLL_MS));
      if (isDue || wait) timer = window.setTimeout(poll, isDue ? 0 : delay);
    }

    const resume = () => isDue && poll();
    refresh.current = poll;
    document.addEventListener("visibilitychange", resume);
    return () => {
      isStopped = true;
      clearTimeout(timer);
      document.removeEventListener("visibilitychange", resume);
    };
  }, [key]);
  useEffect(() => void refresh.current(), [key, version]);

  return { ...(result.key === key ? result : {}), refresh: () => refresh.current() };
}
