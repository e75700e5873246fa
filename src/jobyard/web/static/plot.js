// Draws the CPUs in use, stacked by pool, under those on offer.
"use strict";

const POOL_COLOURS = ["--running", "--held", "--succeeded", "--memory", "--cancelled"];
const darkness = matchMedia("(prefers-color-scheme: dark)");
let plot, plotted;

const colour = (name) => () => getComputedStyle(document.body).getPropertyValue(name);
const tint = (name) => () => `color-mix(in srgb, ${colour(name)()} 35%, ${colour("--card")()})`;
const plotSize = (box) => ({ width: box.clientWidth, height: 170 });

function stacked(use) {
  let below = use.times.map(() => 0);
  const layers = use.pools.map((pool) => (below = below.map((sum, at) => sum + pool.used[at])));
  return [use.times, ...layers.reverse(), use.offered]; // the tallest is painted first
}

function newPlot(box, use) {
  const axis = { stroke: colour("--quiet"), font: `12px ${getComputedStyle(box).fontFamily}`, ticks: { show: false } };
  const pools = use.pools.map((pool, index) => ({
    label: pool.name,
    stroke: colour(POOL_COLOURS[index % POOL_COLOURS.length]),
    fill: tint(POOL_COLOURS[index % POOL_COLOURS.length]),
    width: 1.5,
    points: { show: false },
    value: (_, __, ___, at) => JSON.parse(box.dataset.plot).pools[index].used.at(at ?? -1),
  }));
  const offered = { label: "on offer", stroke: colour("--quiet"), dash: [5, 4], points: { show: false } };
  offered.value = (self, _, series, at) => self.data[series].at(at ?? -1);
  const clock = (seconds) => (time) => new Date(1000 * time).toTimeString().slice(0, seconds ? 8 : 5);
  const space = (_, __, first, last, width) => Math.max(90, width / (last - first)); // a tick a second at most
  const options = {
    ...plotSize(box),
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    scales: { y: { range: (_, __, most) => [0, Math.max(1, 1.1 * most)] } },
    axes: [
      { ...axis, size: 28, space, grid: { show: false }, values: (_, times, __, ___, step) => times.map(clock(step < 60)) },
      { ...axis, size: 44, grid: { stroke: colour("--line"), width: 1 } },
    ],
    series: [{ label: "at", value: (self, _, __, at) => clock(true)(self.data[0].at(at ?? -1)) }, ...pools.reverse(), offered],
  };
  return new uPlot(options, stacked(use), box);
}

function drawPlot() {
  const box = document.getElementById("plot");
  if (!box) return;
  const use = JSON.parse(box.dataset.plot);
  const pools = JSON.stringify([darkness.matches, use.pools.map((pool) => pool.name)]);
  if (pools === plotted && box.contains(plot.root)) {
    plot.setData(stacked(use));
    if (plot.width !== box.clientWidth) plot.setSize(plotSize(box));
  } else {
    plot?.destroy();
    [plot, plotted] = [newPlot(box, use), pools];
  }
}

document.addEventListener("htmx:afterSettle", drawPlot);
addEventListener("resize", drawPlot);
darkness.addEventListener("change", drawPlot);
drawPlot();
