// Usage: node read_with_zarrita.cjs URL ARRAY, with zarrita on NODE_PATH. Writes the array's cells to standard output.
const { pathToFileURL } = require("node:url");

async function main([url, path]) {
  const zarr = await import(pathToFileURL(`${process.env.NODE_PATH}/zarrita/dist/src/index.js`));
  const array = await zarr.open(zarr.root(new zarr.FetchStore(url)).resolve(path), { kind: "array" });
  const { data } = await zarr.get(array);
  process.stdout.write(new Uint8Array(data.buffer, data.byteOffset, data.byteLength));
}

main(process.argv.slice(2));
