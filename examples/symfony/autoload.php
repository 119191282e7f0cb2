<?php

declare(strict_types=1);

// Debian's php-symfony-* packages, found through include_path. With Composer, this is vendor/autoload.php.
require_once 'Symfony/Bundle/FrameworkBundle/autoload.php';
require_once 'Symfony/Component/Yaml/autoload.php';
require_once __DIR__ . '/src/Kernel.php';
