// Spends its time in outer > middle > inner, for as many milliseconds of CPU as it is told.
function inner(rounds) {
  let sum = 0;
  for (let i = 0; i < rounds; i++) sum = (sum * 31 + i) | 0;
  return sum;
}

function middle(rounds) {
  return inner(rounds) + 1;
}

function outer(milliseconds) {
  const start = process.cpuUsage();
  while (process.cpuUsage(start).user < milliseconds * 1000) middle(300000);
}

if (process.argv[3] === "wait") {
  const fs = require("fs");
  fs.writeSync(1, "ready\n");
  fs.readSync(0, Buffer.alloc(1));
}
outer(Number(process.argv[2]));
