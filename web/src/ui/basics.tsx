// Small parts that every screen uses. Strings become text nodes, so a user's text is never read as markup.

import type { ComponentChildren } from "preact";
import { useEffect, useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { type Changes, hrefWith, navigate } from "../address.ts";

interface Parent {
  children?: ComponentChildren;
}

/** A colour is named by a state or a phase, or by another of the style sheet's variables. */
export const coloured = (colour: string) => ({ "--colour": `var(--${colour.toLowerCase()}, var(--pruned))` });

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · Tunefork`;
  }, [title]);
}

export function Badge({ state, class: more = "" }: { state: string; class?: string }) {
  return (
    <span class={`badge ${more}`} style={coloured(state)}>
      {state}
    </span>
  );
}

/** A name that wraps after its dots, slashes and underscores. */
export function Name({ text }: { text: string }) {
  return <>{text.split(/(?<=[._/])/).map((piece, index) => (index ? [<wbr key={index} />, piece] : piece))}</>;
}

/** The server's messages put commands and fields in backticks. */
export function Prose({ text }: { text: string }) {
  return <>{text.split(/`([^`\n]+)`/).map((piece, index) => (index % 2 ? <code key={index}>{piece}</code> : piece))}</>;
}

export function Notice({ colour, text, children }: { colour: string; text: string } & Parent) {
  return (
    <p class="notice" style={coloured(colour)}>
      {children}
      <Prose text={text} />
    </p>
  );
}

export function Problem({ error }: { error: Error | undefined }) {
  if (!error) return null;
  return (
    <p class="notice" role="alert" style={coloured("failed")}>
      <Prose text={error.message} />
    </p>
  );
}

export function Link(props: { to: Changes; fresh?: boolean; class?: string; label?: string | undefined } & Parent) {
  const { to, fresh = false } = props;
  function follow(event: MouseEvent) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    navigate(to, { fresh });
  }
  return (
    <a href={hrefWith(to, fresh)} class={props.class} aria-label={props.label} onClick={follow}>
      {props.children}
    </a>
  );
}

export function Toggle({ isOn, onClick, children }: { isOn: boolean; onClick(): void } & Parent) {
  return (
    <button type="button" aria-pressed={isOn} onClick={onClick}>
      {children}
    </button>
  );
}

/** Each option is a value and its text. */
export function Select(props: { label: string; value: string; options: string[][]; onChange(value: string): void }) {
  return (
    <select
      aria-label={props.label}
      value={props.value}
      onChange={(event) => props.onChange(event.currentTarget.value)}
    >
      {props.options.map(([value, text]) => (
        <option key={value} value={value}>
          {text ?? value}
        </option>
      ))}
    </select>
  );
}

export function Card(props: { title: string; note?: string; class?: string; tools?: ComponentChildren } & Parent) {
  const id = useId();
  return (
    <section class={`card ${props.class ?? ""}`} aria-labelledby={id}>
      <header>
        <h2 id={id}>{props.title}</h2>
        {props.tools}
      </header>
      {props.note && <p class="note">{props.note}</p>}
      {props.children}
    </section>
  );
}

/** Names above their values. A third item is the exact value, which is shown on pointing. */
export function Facts({ pairs }: { pairs: [name: string, value: ComponentChildren, exact?: string][] }) {
  return (
    <dl class="facts">
      {pairs.map(([name, value, exact]) => (
        <div key={name}>
          <dt>
            <Name text={name} />
          </dt>
          <dd title={exact}>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

export interface Share {
  colour: string;
  share: number;
}

export function Meter({ parts }: { parts: Share[] }) {
  return (
    <div class="meter">
      {parts.map(({ colour, share }) => (
        <i key={colour} style={{ ...coloured(colour), width: `${100 * share}%` }} />
      ))}
    </div>
  );
}

/** A modal dialog. As a `sheet` it fills the side of the screen. Closing it gives the focus back. */
export function Dialog(props: { title: string; onClose(): void; class?: string; beside?: ComponentChildren } & Parent) {
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  useLayoutEffect(() => {
    const [node, opener] = [dialog.current, document.activeElement];
    node?.showModal();
    (node?.querySelector<HTMLElement>("form :is(input, select)") ?? node?.querySelector("article"))?.focus();
    return () => {
      node?.close();
      if (opener instanceof HTMLElement) opener.focus({ preventScroll: true });
    };
  }, []);
  function cancel(event: Event) {
    event.preventDefault();
    props.onClose();
  }
  // A press on the backdrop has the dialog itself as its target.
  const press = (event: Event) => event.target === dialog.current && props.onClose();
  return (
    <dialog ref={dialog} class={props.class} aria-labelledby={id} onCancel={cancel} onPointerDown={press}>
      <article tabIndex={-1}>
        <header class="title">
          <h2 id={id}>
            <Name text={props.title} />
          </h2>
          {props.beside}
          <button type="button" class="close" aria-label="Close" onClick={props.onClose}>
            ×
          </button>
        </header>
        {props.children}
      </article>
    </dialog>
  );
}

/** A form that shows the error of its `onSubmit`, and keeps what was typed. */
export function Form(props: { submit: string; onSubmit(fields: FormData): Promise<void> | void } & Parent) {
  const [error, setError] = useState<Error>();
  const [isBusy, setBusy] = useState(false);
  // A sandboxed frame never submits a form, so this listens for the button's click, which Enter also gives.
  async function submit(event: MouseEvent) {
    event.preventDefault();
    const { form } = event.currentTarget as HTMLButtonElement;
    if (isBusy || !form?.reportValidity()) return;
    setBusy(true);
    setError(undefined);
    try {
      await props.onSubmit(new FormData(form));
    } catch (failure) {
      setError(failure as Error);
    }
    setBusy(false);
  }
  return (
    <form>
      {props.children}
      <Problem error={error} />
      <button type="submit" class="primary" aria-busy={isBusy} onClick={submit}>
        {props.submit}
      </button>
    </form>
  );
}
