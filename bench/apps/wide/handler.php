<?php

declare(strict_types=1);

use Yoke\Bench\App\Answers;

require __DIR__ . '/Answers.php';

return static function (): void {
    header('Content-Type: ' . Answers::CONTENT_TYPE);
    $amount = is_numeric($_GET['n'] ?? null) ? (int) $_GET['n'] : 0;
    switch ($_GET['do']) {
        case 'headers':
            echo Answers::digest([$_SERVER['HTTP_USER_AGENT'], $_SERVER['HTTP_SEC_FETCH_MODE'], ...$_COOKIE]);
            break;
        case 'json':
            echo Answers::json((string) file_get_contents('php://input'));
            break;
        case 'form':
            echo Answers::digest($_POST);
            break;
        case 'upload':
            echo Answers::upload($_FILES);
            break;
        case 'response':
            echo Answers::filler($amount);
            break;
        case 'records':
            echo Answers::records($amount);
            break;
        case 'echo':
            for ($i = 0; $i < $amount; $i++) {
                echo '<li>item</li>';
            }
            break;
        case 'session':
            session_start();
            $_SESSION['user'] ??= $_GET['login'] ?? 'nobody';
            $_SESSION['seen'] = hrtime(true);
            echo Answers::digest([$_SESSION['user']]);
            session_write_close();
            break;
        case 'ini':
            ini_set('precision', '5');
            ini_set('date.timezone', 'Asia/Tokyo');
            ini_set('memory_limit', '256M');
            ini_set('display_errors', '0');
            ini_set('default_socket_timeout', '5');
            echo M_PI, date(' H:i', 0);
            break;
        case 'environment':
            echo Answers::digest([$_SERVER["SERVICE_{$amount}_URL"]]);
            break;
    }
};
