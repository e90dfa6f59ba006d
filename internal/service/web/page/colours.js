// Turns journald's one byte for each pixel into colours.

// Dark to light, so that order survives in grey and for any kind of colour vision.
const STOPS = [[22, 18, 66], [58, 62, 148], [40, 122, 172], [46, 176, 160], [150, 214, 116], [252, 240, 150]];

// The shades of a slice, as in shades.go. All from LOWEST up are places on the colour scale.
export const [UNWRITTEN, BLANK, LOWEST] = [0, 1, 2];
export const UNWRITTEN_COLOUR = "#c9cdd4ff";

export const parseColour = (css) => css.slice(1).match(/../g).map((pair) => parseInt(pair, 16));

function onScale(share) {
  const stop = Math.min(Math.floor(share * (STOPS.length - 1)), STOPS.length - 2);
  const beyond = share * (STOPS.length - 1) - stop;
  return [...STOPS[stop].map((channel, i) => channel + beyond * (STOPS[stop + 1][i] - channel)), 255];
}

// A blank sample is clear, and shows the hatching behind the canvas.
export const SHADES = [parseColour(UNWRITTEN_COLOUR), [0, 0, 0, 0], ...Array.from({ length: 256 - LOWEST }, (_, i) => onScale(i / (255 - LOWEST)))];

export function paint(context, indexes, palette) {
  const image = context.createImageData(context.canvas.width, context.canvas.height);
  indexes.forEach((index, pixel) => image.data.set(palette[index], 4 * pixel));
  context.putImageData(image, 0, 0);
}
