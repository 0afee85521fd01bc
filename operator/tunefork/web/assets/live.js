// Starts `tunefork ui`: the list of studies, or the one that `?study=` names, kept up to date.

const main = document.querySelector("main");
const problem = el("p.notice", { ...colourStyle("Failed"), hidden: true, role: "alert" });

async function get(path) {
  const response = await fetch(path).catch(() => {
    throw new Error("`tunefork ui` does not answer. If it was started again, open the new address that it printed.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.status === 204 ? null : response.json();
}

/** A slow refresh is followed by a longer wait, so that a large study does not keep a core busy. */
async function poll(refresh, interval) {
  const began = performance.now();
  if (!document.hidden) {
    const message = await refresh().then(
      () => "",
      (error) => error.message,
    );
    fill(problem, message).hidden = !message;
  }
  setTimeout(poll, Math.max(interval, Math.min(3 * (performance.now() - began), 15_000)), refresh, interval);
}

function followStudy(name) {
  const path = `studies/${encodeURIComponent(name)}`;
  const view = new View((number) => get(`${path}/trials/${number}`));
  const loading = el("p.empty", `Reading ${name}…`);
  document.querySelector("nav").append(el("a", { href: "./" }, "All studies"));
  fill(main, problem, loading);
  poll(async () => {
    const data = await get(`${path}?unless=${encodeURIComponent(view.study?.version ?? "")}`).catch((error) => {
      loading.hidden = true;
      throw error;
    });
    if (!data) return view.drawer.refresh();
    loading.replaceWith(view.node);
    view.show(data);
  }, 2000);
}

function studyRow({ name, phase, progress, best_value: best, message }) {
  const link = el("a", { href: `?study=${encodeURIComponent(name)}` }, name);
  return [
    link,
    badge(phase),
    progress,
    el("b", formatValue(best ?? undefined, 5)),
    el("span.note", { title: message }, message),
  ];
}

function listStudies() {
  const card = el("section.card.studies", el("p.empty", "Reading the studies…"));
  let shown;
  fill(main, problem, el("h1", "Studies"), card);
  poll(async () => {
    const studies = await get("studies");
    if (JSON.stringify(studies) === shown) return;
    shown = JSON.stringify(studies);
    const table = grid(["Study", "Phase", "Progress", "Best", "Note"], studies.map(studyRow));
    fill(card, studies.length ? table : el("p.empty", "There are no studies here yet."));
  }, 5000);
}

const named = new URLSearchParams(location.search).get("study");
if (named) followStudy(named);
else listStudies();
