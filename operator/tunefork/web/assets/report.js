// Starts a report, whose data is in the file.

const packed = Uint8Array.from(atob(document.querySelector("#data").textContent), (each) => each.charCodeAt(0));
const data = await new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
const view = new View(async (number) => data.details[number]);
fill(document.querySelector("main"), view.node);
view.show(data);
