targets:
  - name: Mara Voss
    aliases: [M. Voss]
    secrets: ["555-0111"]
