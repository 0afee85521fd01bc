// Signing in. The address stays as it is, so a link that was followed still leads to its view.

import { request, signedOut } from "./api.ts";
import { Form, Notice } from "./ui/basics.tsx";

export function SignIn() {
  const { signIn, error } = signedOut.value ?? {};
  return (
    <section class="card sign-in">
      <h1>Sign in</h1>
      <p class="note">You will see and do exactly what Kubernetes allows you.</p>
      {signIn !== "token" && error && <Notice colour="failed" text={error} />}
      {signIn === "token" ? (
        <TokenForm />
      ) : (
        <button type="button" class="primary" onClick={() => location.reload()}>
          {signIn === "proxy" ? "Sign in again" : "Try again"}
        </button>
      )}
    </section>
  );
}

function TokenForm() {
  if (!isSecureContext) {
    return <Notice colour="failed" text="Signing in needs HTTPS, so that nobody else can read your token." />;
  }
  async function signIn(fields: FormData) {
    await request("session", "POST", { token: String(fields.get("token")).trim() });
    signedOut.value = null;
  }
  return (
    <Form submit="Sign in" onSubmit={signIn}>
      <label>
        Kubernetes token
        <input name="token" type="password" autocomplete="off" required />
      </label>
      <p class="note">
        For a service account: <code>kubectl create token NAME -n NAMESPACE</code>
      </p>
    </Form>
  );
}
