<?php

declare(strict_types=1);

// The workload copies this into its site, whose parent folder also holds MariaDB's socket.
define('DB_HOST', 'localhost:' . dirname(__DIR__) . '/mariadb.sock');
const DB_NAME = 'wordpress', DB_USER = 'wordpress', DB_PASSWORD = '';
const WP_HTTP_BLOCK_EXTERNAL = true, DISABLE_WP_CRON = true;
$table_prefix = 'wp_';

// Pages name their site, and must be the same whichever port a server got.
$_SERVER['HTTP_HOST'] = 'localhost';
const WP_HOME = 'http://localhost', WP_SITEURL = WP_HOME;

require __DIR__ . '/wp-settings.php';
