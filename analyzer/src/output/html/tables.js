// Sorts a table by the column whose heading is pressed. Each cell has its place in its column's rising order.
"use strict";
{
  /** @type {(table: HTMLTableElement, heading: HTMLTableCellElement) => void} */
  const sortBy = (table, heading) => {
    const before = heading.getAttribute("aria-sort");
    // Numbers start with the greatest, and names with A.
    const isFalling = before ? before === "ascending" : heading.classList.contains("n");
    for (const other of table.querySelectorAll("th")) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", isFalling ? "descending" : "ascending");

    /** @type {(row: HTMLTableRowElement) => number} */
    const place = (row) => Number(row.cells[heading.cellIndex]?.dataset.o) * (isFalling ? -1 : 1);
    for (const body of table.tBodies) {
      body.append(...[...body.rows].sort((one, other) => place(one) - place(other)));
    }
  };

  for (const table of document.querySelectorAll("table")) {
    for (const heading of table.classList.contains("sortable") ? table.querySelectorAll("th") : []) {
      const button = document.createElement("button");
      button.append(...heading.childNodes);
      button.addEventListener("click", () => sortBy(table, heading));
      heading.append(button);
    }
  }
}
