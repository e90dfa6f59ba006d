// Draws the samples of an array with one axis as a line, over all but the foot of its picture.
import { LOWEST } from "./colours.js";
import { $, say } from "./dom.js";

// Without shades there is no line. range has the texts of the bottom and the top.
export function showLine(shades, range) {
  $("#slice .stage").classList.toggle("plotted", Boolean(shades));
  if (!shades) return;
  const isDrawn = (pixel) => shades[pixel] >= LOWEST;
  const isLevel = range[0] === range[1] && shades.every((shade) => shade <= LOWEST);
  // A gap breaks the line. Each run starts with a step of no length, so that a lone sample is a dot.
  const steps = Array.from(shades, (shade, pixel) => {
    const point = `${(pixel + 0.5) / shades.length} ${isLevel ? 0.5 : (255 - shade) / (255 - LOWEST)}`;
    return !isDrawn(pixel) ? "" : isDrawn(pixel - 1) ? `L${point}` : `M${point}h0`;
  });
  $("#line path").setAttribute("d", steps.join(""));
  say($("#line .top"), range[1]);
  say($("#line .bottom"), isLevel ? "" : range[0]);
}
