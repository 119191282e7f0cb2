<?php

use Slim\Factory\ServerRequestCreatorFactory;
use Yoke\Psr15\Runner;

require __DIR__ . '/vendor/autoload.php';
require getenv('ADAPTERS') . '/autoload.php';

[$app, $entities] = require __DIR__ . '/app.php';

$runner = new Runner(
    $app,
    ServerRequestCreatorFactory::create()->createServerRequestFromGlobals(...),
    afterResponse: function ($request) use ($entities) {
        if ($request->getUri()->getPath() === '/after') {
            gate();
            note('after');
        }
        $entities->clear();
        $entities->getConnection()->close();
    },
);
$runner->run();
