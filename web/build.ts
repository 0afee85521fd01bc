// Bundles the page into the Python package. With --check, it fails if the committed bundle is out of date.

import { readdir, readFile, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { build } from "esbuild";

const ASSETS = "../operator/tunefork/web/assets";

const { outputFiles, metafile } = await build({
  entryPoints: [
    { in: "src/main.tsx", out: "page" },
    { in: "src/styles/page.css", out: "page" },
  ],
  outdir: ASSETS,
  bundle: true,
  minify: true,
  format: "esm",
  target: ["chrome120", "firefox125", "safari17.4"],
  legalComments: "none",
  metafile: true,
  write: false,
});

async function notice(name: string): Promise<string> {
  const folder = join("node_modules", name);
  const { version } = JSON.parse(await readFile(join(folder, "package.json"), "utf8"));
  const licence = (await readdir(folder)).find((file) => /^licen[cs]e/i.test(file));
  if (!licence) throw new Error(`${name} has no licence file, so it cannot be bundled`);
  return `${name} ${version}\n\n${(await readFile(join(folder, licence), "utf8")).trim()}\n`;
}

const inputs = Object.keys(metafile.inputs).join("\n");
const libraries = new Set(inputs.match(/(?<=^node_modules\/)(@[^/]+\/)?[^/]+/gm)?.sort());
const notices = (await Promise.all([...libraries].map(notice))).join("\n\n");

for (const { path, text } of outputFiles) {
  // Every report is a copy of the libraries, so their notices go inside the script.
  const built = path.endsWith(".js") ? `/*! This file includes:\n\n${notices}*/\n${text}` : text;
  if (!process.argv.includes("--check")) await writeFile(path, built);
  else if (built !== (await readFile(path, "utf8"))) {
    console.error(`${basename(path)} does not match its source. Run \`make generate\`, and commit the result.`);
    process.exitCode = 1;
  }
}
