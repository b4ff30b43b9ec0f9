// Another job for the same interpreter: an n-body simulation and matrix products, which are
// arithmetic and array indexing, with few strings and little garbage.
function advance(bodies, step) {
  for (var i = 0; i < bodies.length; i++) {
    var a = bodies[i];
    for (var j = i + 1; j < bodies.length; j++) {
      var b = bodies[j], dx = a.x - b.x, dy = a.y - b.y;
      var pull = step / Math.pow(dx * dx + dy * dy + 1, 1.5);
      a.vx -= dx * pull; a.vy -= dy * pull;
      b.vx += dx * pull; b.vy += dy * pull;
    }
    a.x += a.vx * step; a.y += a.vy * step;
  }
}

function product(a, b) {
  return a.map(function (row) {
    return b[0].map(function (_, column) {
      for (var sum = 0, k = 0; k < row.length; k++) sum += row[k] * b[k][column];
      return sum % 1009;
    });
  });
}

var bodies = [], matrix = [];
for (var n = 0; n < 8; n++) {
  bodies.push({x: n * 1.5, y: (n * n) % 5, vx: 0, vy: 0});
  matrix.push([n, 1, 2, 3, 5, 8, 13, n * n]);
}
for (var round = 0; round < rounds; round++) {
  for (var tick = 0; tick < 8; tick++) advance(bodies, 0.01);
  matrix = product(matrix, matrix);
}
print(bodies[0].x + matrix[0][0]);
