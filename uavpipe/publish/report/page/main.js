const SUGGESTIONS = 12;
const PRINTED_MAP = [688, 430, 3]; // CSS pixels across A4 and down, and dots for each

function startMap(data, choose) {
  const canvas = document.querySelector("canvas");
  const map = new OrchardMap(canvas, data.map, data.ids);
  steer(map, choose);
  for (const input of document.getElementsByName("colouring")) {
    input.addEventListener("change", () => {
      map.set({ colouring: data.map.colourings[input.value] });
      for (const legend of document.querySelectorAll(".legend")) legend.hidden = legend.dataset.colouring !== input.value;
    });
  }
  byId("fill")?.addEventListener("change", (event) => map.set({ filled: event.target.checked }));
  for (const button of document.querySelectorAll("[data-block]")) {
    button.addEventListener("click", () => {
      map.show(map.blocks[button.dataset.block]);
      byId("map").scrollIntoView();
    });
  }

  let printing = false;
  const fit = () => {
    map.resize(...(printing ? PRINTED_MAP : [canvas.clientWidth, canvas.clientHeight, devicePixelRatio]));
    map.draw(); // resizing has wiped it, and printing waits for no frame
  };
  new ResizeObserver(fit).observe(canvas);
  for (const name of ["beforeprint", "afterprint"]) {
    addEventListener(name, () => {
      printing = name === "beforeprint";
      fit();
    });
  }
  return map;
}

function startSearch(ids, visit) {
  const folded = ids.map((id) => id.toLowerCase());
  const wanted = byId("wanted");
  const matches = () => {
    const text = wanted.value.trim().toLowerCase();
    const partial = folded.flatMap((id, tree) => (text && id.includes(text) ? [tree] : []));
    const exact = [ids.indexOf(wanted.value), folded.indexOf(text)].filter((tree) => tree >= 0);
    return [...new Set([...exact, ...partial.slice(0, SUGGESTIONS)])];
  };
  wanted.addEventListener("input", () => {
    byId("not-found").hidden = true;
    byId("matches").replaceChildren(...matches().map((tree) => new Option(ids[tree])));
  });
  byId("search").addEventListener("submit", (event) => {
    event.preventDefault();
    const [tree] = matches();
    byId("not-found").hidden = tree !== undefined;
    if (tree !== undefined) visit(tree);
  });
  for (const button of document.querySelectorAll("[data-tree]")) {
    button.addEventListener("click", () => {
      byId("map").scrollIntoView();
      visit(ids.indexOf(button.dataset.tree));
    });
  }
}

function startTrees(data) {
  const card = new Card(data);
  const choose = (tree) => {
    if (tree < 0) return;
    card.show(tree);
    map?.set({ chosen: tree });
    byId("card-id").scrollIntoView({ block: "nearest" }); // on a phone, the card is under the map
  };
  const map = data.map && startMap(data, choose);
  const visit = (tree) => {
    choose(tree);
    if (tree >= 0) map?.reveal(tree);
  };
  startSearch(data.ids, visit);
  visit(data.ids.indexOf(new URLSearchParams(location.hash.slice(1)).get("tree")));
  return map;
}

const orchardMap = byId("map") && startTrees(JSON.parse(byId("data").textContent));
