// What a user who may edit a study can do to it. The server decides, and its answer or its error is shown.

import type { ComponentChildren } from "preact";
import { useId, useState } from "preact/hooks";
import { asScalar, formatValue } from "../format.ts";
import type { Parameter, Trial } from "../types.ts";
import { Dialog, Form, Name } from "../ui/basics.tsx";
import { showToast } from "../ui/Toast.tsx";
import { paramOf, type Study } from "./model.ts";
import type { Actions } from "./view.ts";

const BUDGETS: Record<string, string> = {
  trials: "Trials",
  gpuHours: "GPU hours",
  duration: "Duration",
  steps: "Steps",
  failures: "Failures",
};

interface Props {
  study: Study;
  actions: Actions;
}

function ActionButton({ act, children }: { act(): Promise<void>; children: string }) {
  const [isBusy, setBusy] = useState(false);
  async function click() {
    if (isBusy) return;
    setBusy(true);
    await act().catch((error: Error) => showToast(error.message, "alert"));
    setBusy(false);
  }
  return (
    <button type="button" aria-busy={isBusy} onClick={click}>
      {children}
    </button>
  );
}

/** A button that opens a form, which closes once its action is done. */
function FormButton(props: {
  text: string;
  title: string;
  submit: string;
  act(fields: FormData): Promise<void>;
  children: ComponentChildren;
}) {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <button type="button" onClick={() => setOpen(true)}>
        {props.text}
      </button>
      {isOpen && (
        <Dialog title={props.title} onClose={() => setOpen(false)}>
          <Form submit={props.submit} onSubmit={(fields) => props.act(fields).then(() => setOpen(false))}>
            {props.children}
          </Form>
        </Dialog>
      )}
    </>
  );
}

export function StudyActions({ study, actions }: Props) {
  const { budget, send } = actions;
  function raise(fields: FormData) {
    const changed = [...fields].filter(([name, text]) => text !== String(budget[name]));
    if (!changed.length) throw new Error("No limit has changed. Raise at least one.");
    const typed = changed.map(([name, text]) => [name, name === "duration" ? text : Number(text)]);
    return send({ action: "raiseBudget", budget: Object.fromEntries(typed) });
  }
  const canSuspend = !["Succeeded", "Failed"].includes(study.phase);
  return (
    <div class="tools">
      {(study.isSuspended || canSuspend) && (
        <ActionButton act={() => send({ action: study.isSuspended ? "resume" : "suspend" })}>
          {study.isSuspended ? "Resume" : "Suspend"}
        </ActionButton>
      )}
      <Enqueue study={study} actions={actions} />
      <FormButton text="Raise budget" title="Raise the budget" submit="Save budget" act={raise}>
        <p class="note">The study ends at the first limit that it reaches. One that has ended goes on.</p>
        <div class="fields">
          {Object.entries(budget)
            .filter(([name]) => name in BUDGETS)
            .map(([name, limit]) => (
              <label key={name}>
                {BUDGETS[name]}
                <input
                  name={name}
                  {...(name === "duration" ? {} : { inputMode: "decimal", pattern: "[0-9.]+", title: "A number" })}
                  defaultValue={String(limit)}
                  required
                />
              </label>
            ))}
        </div>
      </FormButton>
    </div>
  );
}

export function TrialActions({ study, trial, actions }: Props & { trial: Trial }) {
  const { number, state } = trial;
  return (
    <>
      {["Pending", "Running", "Paused"].includes(state) && (
        <FormButton
          text="Stop"
          title="Stop this trial?"
          submit={`Stop trial ${number}`}
          act={() => actions.send({ action: "stop", trial: number })}
        >
          <p class="note">It ends as Pruned, and cannot be resumed. Its results stay.</p>
        </FormButton>
      )}
      {state === "Failed" && (
        <ActionButton act={() => actions.send({ action: "retry", trial: number })}>Retry</ActionButton>
      )}
      <Enqueue study={study} actions={actions} like={trial} />
    </>
  );
}

function Enqueue({ study, actions, like }: Props & { like?: Trial }) {
  function enqueue(fields: FormData) {
    const params = study.parameters.flatMap((parameter, index) => {
      const text = String(fields.get(String(index))).trim();
      return text ? [[parameter.name, "choices" in parameter ? parameter.choices[Number(text)] : text]] : [];
    });
    return actions.send({ action: "enqueue", params: Object.fromEntries(params) });
  }
  return (
    <FormButton
      text={like ? "Run with changes" : "Enqueue"}
      title="Enqueue a trial"
      submit="Enqueue trial"
      act={enqueue}
    >
      <p class="note">It runs before the sampler's next point. Leave out a parameter that does not apply.</p>
      <div class="fields">
        {study.parameters.map((parameter, index) => (
          <ParameterField key={parameter.name} parameter={parameter} field={String(index)} like={like} />
        ))}
      </div>
    </FormButton>
  );
}

function ParameterField({ parameter, field, like }: { parameter: Parameter; field: string; like: Trial | undefined }) {
  const { name } = parameter;
  const id = useId();
  const initial = like && paramOf(like, name);
  const [place, setPlace] = useState("choices" in parameter ? parameter.choices.map(asScalar).indexOf(initial) : -1);
  return (
    <label for={id}>
      <span>
        <Name text={name} />
      </span>
      {"choices" in parameter ? (
        <select
          name={field}
          id={id}
          aria-label={name}
          value={place < 0 ? "" : place}
          onChange={(event) => setPlace(event.currentTarget.selectedIndex - 1)}
        >
          <option value="">–</option>
          {parameter.choices.map((choice, index) => (
            <option key={index} value={index}>
              {String(asScalar(choice))}
            </option>
          ))}
        </select>
      ) : (
        <input
          id={id}
          name={field}
          defaultValue={String(initial ?? "")}
          placeholder={`${formatValue(parameter.low)} to ${formatValue(parameter.high)}`}
        />
      )}
    </label>
  );
}
