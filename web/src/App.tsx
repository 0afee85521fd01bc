// The frame around every screen, and the choice of screen on the live page.

import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { param } from "./address.ts";
import { request, signedOut, usePoll } from "./api.ts";
import { Tooltip } from "./charts/Plot.tsx";
import { SignIn } from "./SignIn.tsx";
import { StudyList } from "./studies/StudyList.tsx";
import { LiveStudy } from "./study/LiveStudy.tsx";
import type { User } from "./types.ts";
import { Link, Problem } from "./ui/basics.tsx";
import { Toast } from "./ui/Toast.tsx";

export function Frame({ bar, children }: { bar?: ComponentChildren; children: ComponentChildren }) {
  return (
    <>
      <nav>
        <svg viewBox="0 0 16 20" aria-hidden="true">
          <path d="M3.5 1.5v6a4.5 4.5 0 0 0 9 0v-6M8 12v6.5" />
        </svg>
        <b>Tunefork</b>
        {bar}
      </nav>
      <main>{children}</main>
      <Tooltip />
      <Toast />
    </>
  );
}

export function App() {
  if (!signedOut.value) return <SignedIn />;
  return (
    <Frame>
      <SignIn />
    </Frame>
  );
}

function SignedIn() {
  const { value: me } = usePoll("me", 0, () => request<User>("me"));
  const study = param("study");
  // An address that is typed by hand may leave out the namespace of a study in a folder.
  const id = study.includes("/") ? study : `-/${study}`;
  const bar = (
    <>
      <Link to={{}} fresh class="place">
        Studies
      </Link>
      {me?.user && <Account me={me} />}
    </>
  );
  return <Frame bar={bar}>{study ? <LiveStudy key={id} id={id} /> : <StudyList />}</Frame>;
}

function Account({ me }: { me: User }) {
  const [error, setError] = useState<Error>();
  const signOut = () =>
    request("session", "DELETE").then(() => {
      signedOut.value = { signIn: "token" };
    }, setError);
  return (
    <div class="account">
      <span class="user" title={`Groups: ${me.groups.join(", ") || "none"}`}>
        {me.user}
      </span>
      {me.signIn === "token" && (
        <button type="button" onClick={signOut}>
          Sign out
        </button>
      )}
      {me.signIn === "proxy" && me.signOutUrl && <a href={me.signOutUrl}>Sign out</a>}
      <Problem error={error} />
    </div>
  );
}
