// The answer to the user's last action. An error stays until it is dismissed or replaced.

import { signal } from "@preact/signals";
import { useEffect, useRef } from "preact/hooks";
import { coloured, Prose } from "./basics.tsx";

const SHOWN_MS = 10_000;
const toast = signal<{ text: string; role: "status" | "alert" } | null>(null);

export function showToast(text: string, role: "status" | "alert" = "status"): void {
  toast.value = { text, role };
}

function dismiss(): void {
  toast.value = null;
}

/** It is a popover, so that it shows above a dialog too. */
export function Toast() {
  const node = useRef<HTMLDivElement>(null);
  const shown = toast.value;
  useEffect(() => {
    node.current?.hidePopover();
    node.current?.togglePopover(Boolean(shown));
    const timer = shown?.role === "status" ? setTimeout(dismiss, SHOWN_MS) : undefined;
    addEventListener("pointerdown", dismiss);
    return () => {
      clearTimeout(timer);
      removeEventListener("pointerdown", dismiss);
    };
  }, [shown]);
  return (
    <div
      ref={node}
      class="toast"
      popover="manual"
      role={shown?.role ?? "status"}
      style={coloured(shown?.role === "alert" ? "failed" : "best")}
    >
      {shown && <Prose text={shown.text} />}
    </div>
  );
}
