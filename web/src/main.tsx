// Starts the page: a report if the document holds one, and otherwise the live page.

import { render } from "preact";
import { App, Frame } from "./App.tsx";
import { ReportPage, unpackReport } from "./study/ReportPage.tsx";

const packed = document.querySelector("#data")?.textContent;
const page = packed ? (
  <Frame>
    <ReportPage report={await unpackReport(packed)} />
  </Frame>
) : (
  <App />
);
render(page, document.querySelector("#page") as HTMLElement);
