const wires = [...document.querySelectorAll(".wire")].reverse(); // main edges first
const slider = document.getElementById("bold");
let chosen = null;

function touches(wire, node) {
  // A head reads through its layer's shared input.
  const [sender, receiver] = wire.dataset.edge.split("->");
  const layer = node.split(".")[0];
  return sender === node || receiver === layer || sender.startsWith(`${node}.`);
}

function draw() {
  const shown = wires.filter((wire, rank) => (chosen ? touches(wire, chosen) : rank < slider.value));
  const bold = new Set(shown);
  for (const wire of wires) wire.classList.toggle("faint", !bold.has(wire));
  for (const node of document.querySelectorAll(".node")) {
    node.classList.toggle("chosen", node.dataset.node === chosen);
  }
  document.getElementById("wiring").classList.toggle("focused", chosen !== null);
  document.getElementById("bold-count").textContent = slider.value;
  document.getElementById("chosen").textContent = chosen
    ? shown.map((wire) => wire.textContent).join(" · ")
    : "";
}

function choose(event) {
  const node = event.target.closest(".node:not(.unused)")?.dataset.node ?? null;
  chosen = node === chosen ? null : node;
  draw();
}

document.getElementById("wiring").addEventListener("click", choose);
document.getElementById("wiring").addEventListener("keydown", (event) => {
  if (event.key === "Enter") choose(event);
});
slider.addEventListener("input", () => {
  chosen = null;
  draw();
});
draw();
