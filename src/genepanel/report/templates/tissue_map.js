// A map of cells on a canvas. It writes pixels itself, which stays smooth with 250,000 cells.
class TissueMap {
  constructor(canvas, places) {
    Object.assign(this, { canvas, places, layers: [] });
  }

  // Each layer is {colour: [r, g, b], cells, radius}. Later layers lie on top.
  show(layers) {
    this.layers = layers;
    this.draw();
  }

  fit(cells) {
    const { canvas, places } = this;
    canvas.width = Math.max(280, canvas.clientWidth);
    canvas.height = Math.round(canvas.width * (canvas.clientHeight / canvas.clientWidth || 0.7));
    let [left, right, bottom, top] = [Infinity, -Infinity, Infinity, -Infinity];
    for (const cell of cells) {
      left = Math.min(left, places[2 * cell]);
      right = Math.max(right, places[2 * cell]);
      bottom = Math.min(bottom, places[2 * cell + 1]);
      top = Math.max(top, places[2 * cell + 1]);
    }
    this.centre = [(left + right) / 2, (bottom + top) / 2];
    const margin = 0.92;
    this.fitted = margin * Math.min(canvas.width / (right - left || 1), canvas.height / (top - bottom || 1));
    this.scale = this.fitted;
    this.spacing = Math.sqrt(((right - left) * (top - bottom)) / cells.length) || 1;
    this.draw();
  }

  // From pixels of the canvas to the plane of the cells, whose y axis points up.
  placeAt(x, y) {
    const { width, height } = this.canvas;
    return [this.centre[0] + (x - width / 2) / this.scale, this.centre[1] - (y - height / 2) / this.scale];
  }

  zoom(factor, x = this.canvas.width / 2, y = this.canvas.height / 2) {
    const before = this.placeAt(x, y);
    this.scale = Math.min(Math.max(this.scale * factor, this.fitted / 2), this.fitted * 2000);
    const after = this.placeAt(x, y);
    this.centre = this.centre.map((value, axis) => value + before[axis] - after[axis]);
    this.draw();
  }

  pan(right, down) {
    this.centre = [this.centre[0] - right / this.scale, this.centre[1] + down / this.scale];
    this.draw();
  }

  nearest(x, y, cells) {
    const [placeX, placeY] = this.placeAt(x, y);
    let [best, least] = [-1, Infinity];
    for (const cell of cells) {
      const distance = (this.places[2 * cell] - placeX) ** 2 + (this.places[2 * cell + 1] - placeY) ** 2;
      if (distance < least) [best, least] = [cell, distance];
    }
    return best;
  }

  draw() {
    if (!this.centre) return;
    const { canvas, places, scale, centre } = this;
    const { width, height } = canvas;
    const context = canvas.getContext("2d", { willReadFrequently: true });
    const image = context.createImageData(width, height);
    const pixels = new Uint32Array(image.data.buffer).fill(0xffffffff);
    for (const { colour, cells, radius = 0 } of this.layers) {
      const packed = 0xff000000 | (colour[2] << 16) | (colour[1] << 8) | colour[0];
      const size = Math.max(radius, Math.min(0.4 * this.spacing * scale, 6));
      const reach = Math.floor(size);
      const dot = [];
      for (let down = -reach; down <= reach; down++) {
        for (let right = -reach; right <= reach; right++) {
          if (down ** 2 + right ** 2 <= size ** 2 + 0.5) dot.push(down * width + right);
        }
      }
      for (const cell of cells) {
        const x = Math.round((places[2 * cell] - centre[0]) * scale + width / 2);
        const y = Math.round((centre[1] - places[2 * cell + 1]) * scale + height / 2);
        if (x < reach || y < reach || x >= width - reach || y >= height - reach) continue;
        for (const offset of dot) pixels[y * width + x + offset] = packed;
      }
    }
    context.putImageData(image, 0, 0);
    this.drawScale(context);
    // Until the map is enlarged, a finger on it scrolls the page.
    canvas.style.touchAction = scale > this.fitted ? "none" : "pan-y";
  }

  drawScale(context) {
    const most = 130 / this.scale;
    const power = 10 ** Math.floor(Math.log10(most));
    const length = power * [5, 2, 1].find((step) => step * power <= most);
    const label = `${length.toLocaleString("en", { maximumSignificantDigits: 1 })} units`;
    const base = this.canvas.height - 10;
    context.fillStyle = "#ffffffdd";
    context.fillRect(4, base - 22, 142, 28);
    context.fillStyle = "#000";
    context.fillRect(10, base - 3, length * this.scale, 3);
    context.font = "12px system-ui, sans-serif";
    context.fillText(label, 10, base - 8);
    this.canvas.dataset.scale = label;
  }

  // Dragging, the wheel and the arrow keys. `point` is called with the pixel under the pointer.
  listen(point) {
    const { canvas } = this;
    const pixel = (event) => [event.offsetX, event.offsetY].map((at) => (at * canvas.width) / canvas.clientWidth);
    let held = null;
    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      point(...(held = pixel(event)));
    });
    canvas.addEventListener("pointermove", (event) => {
      const [x, y] = pixel(event);
      if (!held) return point(x, y);
      this.pan(x - held[0], y - held[1]);
      held = [x, y];
    });
    canvas.addEventListener("lostpointercapture", () => (held = null));
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoom(event.deltaY < 0 ? 1.25 : 0.8, ...pixel(event));
    });
    canvas.addEventListener("keydown", (event) => {
      const step = { ArrowLeft: [40, 0], ArrowRight: [-40, 0], ArrowUp: [0, 40], ArrowDown: [0, -40] }[event.key];
      if (!step) return;
      event.preventDefault();
      this.pan(...step);
    });
  }
}
