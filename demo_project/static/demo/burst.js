const MOST_REQUESTS = 70;
const PAUSE_MS = 90;

const form = document.getElementById("burst");
const { fire, remaining, message } = form.elements;
const bar = form.querySelector("progress");
const answers = form.querySelector("ol");

function show({ status, ok, headers }) {
  const answer = answers.appendChild(document.createElement("li"));
  answer.className = ok ? "tag" : "tag refused";
  answer.textContent = status;
  remaining.value = headers.get("X-RateLimit-Remaining") ?? "∞";
  bar.max = Number(headers.get("X-RateLimit-Limit") ?? 1);
  bar.value = Number(headers.get("X-RateLimit-Remaining") ?? 1);
}

async function burst() {
  for (let sent = 0; sent < MOST_REQUESTS; sent++) {
    const response = await fetch(form.action, { headers: { Accept: "application/json" } });
    show(response);
    const body = await response.json();
    if (!response.ok) return body.detail;
    await new Promise((resume) => setTimeout(resume, PAUSE_MS));
  }
  return `All ${MOST_REQUESTS} requests fitted your limit.`;
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  fire.disabled = true;
  answers.replaceChildren();
  message.value = "Sending…";
  message.value = await burst().catch(() => "The demo does not answer. Is it still running?");
  fire.disabled = false;
});
