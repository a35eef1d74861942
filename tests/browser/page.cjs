// Usage: node page.cjs PAGE SVG NAME
// Drives a report and a flame graph in Chromium. NAME is the culprit of the first finding, which has most of the time.
const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const { pathToFileURL } = require("node:url");
const { chromium } = require("playwright-core");

const [report, svg, name] = process.argv.slice(2);

async function followsAFinding(page) {
  const first = page.locator(".findings li").first();
  const top = await first.boundingBox();
  assert(top.y < page.viewportSize().height / 2, "the page opens on the findings");
  assert((await first.textContent()).includes(name));
  await first.getByRole("link", { name: /^Function/ }).press("Enter");
  const row = page.locator("#functions tr:has(:target)");
  assert((await row.locator("td").allTextContents()).includes(name));
  const place = await row.boundingBox();
  assert(place.y >= 0 && place.y < page.viewportSize().height, "its row is in sight");
  for (const link of await page.locator("a").all()) {
    assert.equal(await page.locator(await link.getAttribute("href")).count(), 1);
  }
}

async function sorts(page) {
  const table = page.locator("#mpi table").first();
  const headings = await table.locator("th").allTextContents();
  const column = (heading) => table.locator(`td:nth-child(${headings.indexOf(heading) + 1})`).allTextContents();
  await table.getByRole("button", { name: "calls" }).press("Enter");
  // As text, these would be in another order.
  assert.deepEqual(await column("calls"), ["2,000", "40", "6", "2", "2", "2"]);
  await table.getByRole("button", { name: "calls" }).click();
  assert.deepEqual(await column("calls"), ["2", "2", "2", "6", "40", "2,000"]);
  await table.getByRole("button", { name: "routine" }).click();
  assert.deepEqual(await column("routine"), ["MPI_Barrier", "MPI_Bcast", "MPI_Comm_rank", "MPI_Finalize", "MPI_Init", "MPI_Reduce"]);
}

async function searchesAndZooms(page) {
  const graph = page.locator("svg.flame");
  await graph.focus();
  await page.keyboard.press("/");
  await page.keyboard.type(name.slice(0, 12).toUpperCase());
  const found = graph.locator("g.found");
  const tip = await found.locator("title").textContent();
  assert(tip.startsWith(name));
  assert((await graph.locator("output").textContent()).includes(tip.match(/ ([\d.]+%)/)[1]));

  const width = async () => Number(await found.locator("rect").getAttribute("width"));
  const before = await width();
  assert(before < 1000);
  await found.click();
  assert.equal(await width(), 1180);
  assert.equal(await found.locator("text").textContent(), name);
  await graph.press("Escape");
  assert.equal(await width(), before);

  // One of these two leads to its caller, and the other nowhere.
  for (const key of ["ArrowUp", "ArrowDown"]) {
    await graph.press(key);
    if ((await graph.locator("g.chosen title").textContent()).startsWith("main:")) return;
  }
  assert.fail("no arrow leads to the caller");
}

async function fitsAndFollowsTheTheme(page) {
  await page.setViewportSize({ width: 380, height: 800 });
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 380);
  const paper = async (media) => {
    await page.emulateMedia(media);
    return page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  };
  const light = await paper({ colorScheme: "light" });
  assert.notEqual(await paper({ colorScheme: "dark" }), light);
  assert.equal(await paper({ media: "print" }), light);
}

async function main() {
  const browser = await chromium.launch({
    executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
    args: ["--disable-background-networking", "--disable-component-update"],
  });
  try {
    const checks = [
      [report, [followsAFinding, sorts, searchesAndZooms, fitsAndFollowsTheTheme]],
      [svg, [searchesAndZooms]],
    ];
    for (const [file, steps] of checks) {
      const page = await browser.newPage();
      const address = pathToFileURL(file).href;
      const events = [];
      page.on("request", (request) => events.push(request.url()));
      for (const kind of ["console", "pageerror", "dialog"]) page.on(kind, (what) => events.push(`${kind}: ${what}`));
      await page.goto(address);
      for (const step of steps) await step(page);
      assert.equal(await page.locator("img").count(), 0);
      assert.deepEqual(events, [address]);
    }
  } finally {
    await browser.close();
  }
}

main();
