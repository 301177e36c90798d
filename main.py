from sgg.cli import main

raise SystemExit(main())
