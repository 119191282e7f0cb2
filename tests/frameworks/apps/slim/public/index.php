<?php

require dirname(__DIR__) . '/vendor/autoload.php';

(require dirname(__DIR__) . '/app.php')[0]->run();
