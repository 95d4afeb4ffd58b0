rules:
  - {name: refund limit, decline: true, cases: [Refund 250 euros., Refund 900 euros.]}
tasks:
  - {name: opening hours, say: [nine], cases: ["What are your hours?"]}
