"use strict";
const PAGE = 50;
const byId = (id) => document.getElementById(id);
const figure = (number) => number.toLocaleString("en");

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// A long name may wrap after "::", and never inside a word.
function testName(name) {
  const code = element("code", "");
  code.append(...name.split(/(?<=::)/).flatMap((part, index) => (index ? [element("wbr", ""), part] : [part])));
  return code;
}

// Draws rows into a table a page at a time. `controls` holds a status line and the two buttons. Returns the setter.
function paged(table, controls, drawRow, size = PAGE) {
  const [shown, previous, next] = controls.children;
  let [rows, start] = [[], 0];

  function draw() {
    const end = Math.min(start + size, rows.length);
    table.replaceChildren(...rows.slice(start, end).map(drawRow));
    shown.textContent = end ? `${figure(start + 1)} to ${figure(end)} of ${figure(rows.length)}` : "Nothing matches";
    // Not `disabled`, which would throw the keyboard's focus away.
    previous.ariaDisabled = start === 0;
    next.ariaDisabled = end === rows.length;
    previous.hidden = next.hidden = rows.length <= size;
  }

  function turn(by) {
    if (start + by < 0 || start + by >= rows.length) return;
    start += by;
    draw();
  }

  previous.addEventListener("click", () => turn(-size));
  next.addEventListener("click", () => turn(size));
  return (matches) => {
    [rows, start] = [matches, 0];
    draw();
  };
}

