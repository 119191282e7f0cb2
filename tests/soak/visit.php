<?php

// One Visitor for one round. Site.php starts it.

namespace Yoke\Tests\Soak;

require __DIR__ . '/bootstrap.php';

[$seed, $visitor, $round] = json_decode($argv[1], true);
mt_srand($seed);
(new Visitor(...$visitor))->run(...$round);
