// Adds zoom and search to a flame graph. Names only ever pass through textContent, so they stay text.
"use strict";
{
  const SVG = "http://www.w3.org/2000/svg";
  const HTML = "http://www.w3.org/1999/xhtml";
  // These three are as in mod.rs.
  const MARGIN = 10;
  const WIDTH = 1200 - 2 * MARGIN;
  const CHARACTER = 7.3;
  const HINT = "Click a box to zoom. On the keyboard: arrows, Enter, Esc, and / to search.";

  /**
   * @typedef {object} Box
   * @property {SVGGElement} group
   * @property {SVGRectElement} rect
   * @property {string} name
   * @property {string} tip
   * @property {number} depth
   * @property {number} start The weight to its left.
   * @property {number} end
   */

  /** @type {(group: SVGGElement) => Box} */
  const readBox = (group) => {
    const [depth = 0, start = 0, weight = 0] = (group.dataset.box ?? "").split(" ").map(Number);
    const tip = group.querySelector("title")?.textContent ?? "";
    const rect = /** @type {SVGRectElement} */ (group.querySelector("rect"));
    // A tip is the name, a colon, the weight, a comma, the share and the binary.
    const name = /^(.*): [^:]*, [\d.]+%/su.exec(tip)?.[1] ?? tip;
    return { group, rect, name, tip, depth, start, end: start + weight };
  };

  /** @type {(outer: Box, inner: Box) => boolean} */
  const holds = (outer, inner) => outer.depth <= inner.depth && outer.start <= inner.start && inner.end <= outer.end;

  /** @type {(name: string, room: number) => string} */
  const shorten = (name, room) => {
    const characters = [...name];
    if (room < 4) return "";
    return characters.length <= room ? name : `…${characters.slice(1 - room).join("")}`;
  };

  /** @type {(box: Box, x: number, width: number) => void} */
  const place = (box, x, width) => {
    box.rect.setAttribute("x", x.toFixed(1));
    box.rect.setAttribute("width", width.toFixed(1));
    const label = box.group.querySelector("text") ?? box.group.appendChild(document.createElementNS(SVG, "text"));
    label.setAttribute("x", (x + 3).toFixed(1));
    label.setAttribute("y", String(box.rect.y.baseVal.value + 12));
    label.textContent = shorten(box.name, Math.floor((width - 6) / CHARACTER));
  };

  /** @type {<K extends keyof HTMLElementTagNameMap>(parent: Element, tag: K) => HTMLElementTagNameMap[K]} */
  const add = (parent, tag) =>
    parent.appendChild(/** @type {HTMLElementTagNameMap[typeof tag]} */ (document.createElementNS(HTML, tag)));

  class FlameGraph {
    /** @param {SVGSVGElement} svg */
    constructor(svg) {
      this.svg = svg;
      this.total = Number(svg.dataset.total);
      this.boxes = [...svg.querySelectorAll("g")].map(readBox);
      /** @type {Box | undefined} */
      this.chosen = this.boxes[0];
      /** What the search has found, in words. */
      this.result = "";

      const frame = svg.appendChild(document.createElementNS(SVG, "foreignObject"));
      for (const [name, value] of Object.entries({ x: MARGIN, y: svg.dataset.controls, width: WIDTH, height: 30 })) {
        frame.setAttribute(name, String(value));
      }
      const controls = add(frame, "div");
      controls.className = "controls";
      this.input = add(controls, "input");
      this.input.type = "search";
      this.input.placeholder = "Search functions";
      this.input.setAttribute("aria-label", "Search functions");
      this.reset = add(controls, "button");
      this.reset.textContent = "Zoom out";
      this.reset.disabled = true;
      this.status = add(controls, "output");
      this.listen();
      this.say();
    }

    listen() {
      this.svg.tabIndex = 0;
      this.svg.addEventListener("keydown", (event) => this.press(event));
      this.svg.addEventListener("mouseleave", () => this.say());
      this.input.addEventListener("input", () => this.search());
      this.reset.addEventListener("click", () => this.zoom(undefined));
      for (const box of this.boxes) {
        box.group.addEventListener("mouseenter", () => this.say(box));
        box.group.addEventListener("click", () => {
          this.choose(box);
          this.zoom(box);
        });
      }
    }

    /** @param {Box} [box] */
    say(box) {
      this.status.textContent = [this.result, box?.tip].filter(Boolean).join(" · ") || HINT;
    }

    /** @param {Box | undefined} root None shows all. */
    zoom(root) {
      const start = root?.start ?? 0;
      const scale = WIDTH / ((root?.end ?? this.total) - start);
      for (const box of this.boxes) {
        const isInside = !root || holds(root, box);
        const isCaller = !isInside && root !== undefined && holds(box, root);
        box.group.style.display = isInside || isCaller ? "" : "none";
        box.group.classList.toggle("caller", isCaller);
        if (isCaller) place(box, MARGIN, WIDTH);
        if (isInside) place(box, MARGIN + (box.start - start) * scale, (box.end - box.start) * scale);
      }
      this.reset.disabled = !root;
    }

    search() {
      const wanted = this.input.value.trim().toLowerCase();
      const found = this.boxes.filter((box) => {
        const matches = wanted !== "" && box.name.toLowerCase().includes(wanted);
        return box.group.classList.toggle("found", matches);
      });
      // A box inside another that was found counts once.
      let weight = 0;
      let reached = 0;
      for (const box of found.sort((one, other) => one.start - other.start)) {
        weight += Math.max(0, box.end - Math.max(box.start, reached));
        reached = Math.max(reached, box.end);
      }
      const share = `${((100 * weight) / this.total).toFixed(1)}%`;
      this.result = wanted && `Found in ${this.svg.dataset.whole === "true" ? "" : "at least "}${share}`;
      this.say();
    }

    /** @param {Box} box */
    choose(box) {
      this.chosen?.group.classList.remove("chosen");
      this.chosen = box;
      box.group.classList.add("chosen");
      this.say(box);
    }

    /**
     * @param {Box} from
     * @param {string} key
     * @returns {Box | undefined} The box that an arrow key leads to.
     */
    neighbour(from, key) {
      const shown = this.boxes.filter((box) => box.group.style.display !== "none");
      const row = shown.filter((box) => box.depth === from.depth);
      if (key === "ArrowLeft") return row[row.indexOf(from) - 1];
      if (key === "ArrowRight") return row[row.indexOf(from) + 1];
      const touching = shown.filter(
        (box) => Math.abs(box.depth - from.depth) === 1 && (holds(box, from) || holds(from, box)),
      );
      return touching.find((box) => box.rect.y.baseVal.value < from.rect.y.baseVal.value === (key === "ArrowUp"));
    }

    /** @param {KeyboardEvent} event */
    press(event) {
      if (event.target !== this.svg || !this.chosen || event.altKey || event.ctrlKey || event.metaKey) return;
      if (event.key.startsWith("Arrow")) {
        this.choose(this.neighbour(this.chosen, event.key) ?? this.chosen);
        this.chosen.rect.scrollIntoView({ block: "nearest", inline: "nearest" });
      } else if (event.key === "Enter") {
        this.zoom(this.chosen);
      } else if (event.key === "Escape") {
        this.zoom(undefined);
      } else if (event.key === "/") {
        this.input.focus();
      } else {
        return;
      }
      event.preventDefault();
    }
  }

  for (const svg of document.querySelectorAll("svg")) {
    if (svg.classList.contains("flame")) new FlameGraph(svg);
  }
}
