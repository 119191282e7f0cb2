<?php

declare(strict_types=1);

// Only a request for a missing file gets here.
oxphp_worker(static function (): void {
    http_response_code(404);
});
