// Heat maps on the sample photos. `maps` is what page.py's _packed wrote.

function unpacked(maps) {
  const bytes = atob(maps.cells);
  const cells = new Int8Array(bytes.length);
  for (let at = 0; at < bytes.length; at++) cells[at] = bytes.charCodeAt(at);
  return { cells, scales: maps.scales, places: new Map(maps.names.map((name, at) => [name, at])) };
}

function summed(maps, names, photo, length) {
  const sum = new Float32Array(length);
  for (const name of names) {
    const map = photo * maps.places.size + maps.places.get(name);
    for (let at = 0; at < length; at++) sum[at] += maps.cells[map * length + at] * maps.scales[map];
  }
  return sum;
}

function paint(canvas, values, positive) {
  const context = canvas.getContext("2d");
  const image = context.createImageData(canvas.width, canvas.height);
  const largest = Math.max(...values.map(Math.abs)) || 1;
  values.forEach((value, at) => {
    const colour = value >= 0 ? positive : [20, 110, 255];
    image.data.set([...colour, 230 * (Math.abs(value) / largest) ** 0.8], 4 * at);
  });
  context.putImageData(image, 0, 0);
}

// Returns a function that shows the sum of some maps in the figure with this id.
function heatPanel(id, heat, packed, colour, describe) {
  const [rows, columns] = heat.grid;
  const figure = document.getElementById(id);
  const maps = unpacked(packed);
  const views = heat.photos.map((src) => {
    const view = figure.appendChild(document.createElement("div"));
    const canvas = Object.assign(document.createElement("canvas"), { width: columns, height: rows });
    const total = document.createElement("span");
    view.append(Object.assign(new Image(), { src, alt: "A test photo" }), canvas, total);
    return { canvas, total };
  });
  return (names, caption) => {
    const known = names.filter((name) => maps.places.has(name));
    figure.firstElementChild.textContent = known.length ? caption : "No map: that is outside the circuit";
    views.forEach(({ canvas, total }, photo) => {
      const values = summed(maps, known, photo, rows * columns);
      paint(canvas, values, colour);
      total.textContent = known.length ? describe(values.reduce((a, b) => a + b)) : "";
    });
  };
}
